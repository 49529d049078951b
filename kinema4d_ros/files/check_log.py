"""A size-capped log of checked plans. Each is a capture that `kinema4d predict` replays."""

import json
import re
import shutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from kinema4d_ros.errors import InputError
from kinema4d_ros.files.atomic import atomic_folder
from kinema4d_ros.files.captures import write_capture
from kinema4d_ros.files.plans import write_plan
from kinema4d_ros.files.text import blaming, read_documents
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.robot.planning_scene import PlanningScene
from kinema4d_ros.robot.trajectory import Plan
from kinema4d_ros.safety.findings import Finding
from kinema4d_ros.safety.verdict import Verdict
from kinema4d_ros.scene.observation import Observation
from kinema4d_ros.settings import Settings

FORMAT = "kinema4d.check/1"
_OURS = re.compile(r"\d{8}T\d{6}\.\d{6}Z_(safe|unsafe|unknown)")


@dataclass(frozen=True)
class Check:
    """How a plan was checked. `live_findings` came from what the node saw after the image."""

    trajectory_hash: str
    settings: Settings
    model: str = "compact"
    samples: int = 8
    refine: bool = False
    current_joints: Mapping[str, float] | None = None
    live_findings: tuple[Finding, ...] = ()


def log_check(
    folder: Path,
    most_mb: float,
    robot: Robot,
    observation: Observation,
    plan: Plan,
    planning: PlanningScene,
    check: Check,
    verdict: Verdict,
) -> None:
    """Add one capture, then delete the oldest ones that take the log over `most_mb`. The newest stays."""
    folder.mkdir(parents=True, exist_ok=True)
    with atomic_folder(
        folder / f"{datetime.now(timezone.utc):%Y%m%dT%H%M%S.%f}Z_{verdict.status}"
    ) as scratch:
        write_capture(scratch, robot, observation, planning)
        write_plan(scratch / "plan.yaml", plan)
        fields = asdict(check) | {"live_findings": [finding.to_dict() for finding in check.live_findings]}
        (scratch / "check.json").write_text(
            json.dumps({"format": FORMAT} | fields, indent=2), encoding="utf-8"
        )
        (scratch / "verdict.json").write_text(verdict.to_json(), encoding="utf-8")
    total = 0
    for age, entry in enumerate(
        sorted((e for e in folder.iterdir() if _OURS.fullmatch(e.name)), reverse=True)
    ):
        total += sum(file.stat().st_size for file in entry.iterdir())
        if age and total > most_mb * 1e6:
            shutil.rmtree(entry)


def read_check(capture: Path, plan: Plan) -> Check:
    """How the capture's log entry checked this very plan; the defaults for any other."""
    if not (path := capture / "check.json").is_file():
        return Check(plan.digest, Settings())
    with blaming(path):
        fields = read_documents(path)[0]
        if (found := fields.pop("format")) != FORMAT:
            raise InputError(f"It has the format {found}, not {FORMAT}: upgrade.")
        chosen: dict[str, Any] = {
            name: tuple(v) if isinstance(v, list) else v for name, v in dict(fields["settings"]).items()
        }
        findings = tuple(map(Finding.from_dict, fields["live_findings"]))
        fields.update(settings=Settings(**chosen), live_findings=findings)
        check = Check(**fields)
    return check if check.trajectory_hash == plan.digest else Check(plan.digest, Settings())
