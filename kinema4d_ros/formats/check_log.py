"""Keeps a size-capped log of checked plans. Each is a capture that `kinema4d predict` replays."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from kinema4d_ros.core.atomic import atomic_folder
from kinema4d_ros.core.plan import Plan
from kinema4d_ros.core.planning_scene import PlanningScene
from kinema4d_ros.core.verdict import Verdict
from kinema4d_ros.formats.captures import write_capture
from kinema4d_ros.formats.check_record import FORMAT, CheckRecord, write_check
from kinema4d_ros.formats.outputs import Output, OutputError
from kinema4d_ros.formats.plans import write_plan
from kinema4d_ros.formats.signatures import json_fields
from kinema4d_ros.geometry.observation import Observation
from kinema4d_ros.robot.model import Robot

_ENTRY_NAME = re.compile(r"\d{8}T\d{6}\.\d{6}Z_(safe|unsafe|unknown)")
_FILES_WITHOUT_MANIFEST = (
    "check.json",
    "verdict.json",
    "plan.yaml",
    "planning_scene.yaml",
    "robot.urdf",
    "robot.srdf",
    "color.png",
    "depth.png",
    "depth.npy",
    "camera.yaml",
    "extrinsics.yaml",
    "joints.yaml",
)
"""An entry without a manifest can have been written with these files only."""


def log_check(
    folder: Path,
    most_mb: float,
    robot: Robot,
    observation: Observation,
    plan: Plan,
    planning: PlanningScene,
    check: CheckRecord,
    verdict: Verdict,
) -> None:
    """Add one capture, then delete the oldest ones that take the log over `most_mb`.

    The new one stays, and so does whatever a user has put into an entry or changed in it.
    """
    entry = folder / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}Z_{verdict.status}"
    with atomic_folder(entry) as unnamed, _entry_output(unnamed).replacing() as scratch:
        write_capture(scratch, robot, observation, planning)
        write_plan(scratch / "plan.yaml", plan)
        write_check(scratch / "check.json", check)
        (scratch / "verdict.json").write_text(verdict.to_json(), encoding="utf-8")
    _rotate(entry, most_mb * 1e6)


def _rotate(newest: Path, max_bytes: float) -> None:
    total = _entry_output(newest).size()
    for entry in sorted(newest.parent.iterdir(), reverse=True):
        if entry == newest or entry.is_symlink() or not _ENTRY_NAME.fullmatch(entry.name):
            continue
        # An entry that is read-only or holds a user's file stays, and does not keep older ones from going.
        with suppress(OSError, OutputError):
            output = _entry_output(entry)
            size = output.size()
            total += size
            if size and total > max_bytes:
                output.clear()
                entry.rmdir()


def _entry_output(entry: Path) -> Output:
    return Output(entry, "check", _recognise)


def _recognise(entry: Path) -> tuple[str, ...]:
    return _FILES_WITHOUT_MANIFEST if json_fields(entry / "check.json", FORMAT) else ()
