"""Holds about 100 verdicts against those in frozen_verdicts.jsonl, so that a refactoring changes none.

python benchmarks/frozen_verdicts.py ../shared/data [--write]

They are of simulated trials, with contact forbidden and allowed, and of the real captures. The last digits
can differ on another processor, so `--write` them on yours before you begin.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from kinema4d_ros import Settings, Verdict, check_plan, load_model, read_capture, read_plan
from kinema4d_ros.core.plan import Plan, Trajectory, Waypoint
from kinema4d_ros.sim.arms import load_arm
from kinema4d_ros.sim.trials import simulate_trial

FROZEN = Path(__file__).with_suffix(".jsonl")
TRIALS, SEED = 48, 18  # each of 16 kinds of plan with each of 3 arms


def verdicts(data: Path) -> Iterator[tuple[str, Verdict]]:
    """Yield each case's name and verdict."""
    model = load_model()
    for number in range(TRIALS):
        trial = simulate_trial("validation", SEED, number)
        robot, episode = load_arm(trial.arm).robot, trial.episode
        for allowed in (False, True) if trial.kind in ("push", "into_fixed") else (False,):
            settings = Settings(allow_contact=allowed)
            result = check_plan(robot, episode.observation(), episode.plan, model, settings)
            yield f"trial {number}, {trial.arm}, {trial.kind}, allow_contact={allowed}", result.verdict
    for folder in sorted(data.glob("kuka_med7_zed2i/0?")):
        robot, observation = read_capture(folder)
        start = robot.positions(observation.joints)
        for joint, step in ((0, 0.1), (1, 0.6), (3, -0.3), (5, 2.5)):
            end = start + step * np.eye(len(start))[joint]
            points = Waypoint(0, tuple(start)), Waypoint(2, tuple(end))
            result = check_plan(robot, observation, Plan((Trajectory(robot.joint_names, points),)), model)
            yield f"kuka {folder.name}, joint {joint} by {step}", result.verdict
    robot, observation = read_capture(data / "probe_bottles")
    for path in sorted(data.glob("probe_bottles/plans/*.yaml")):
        for allowed in (False, True):
            result = check_plan(robot, observation, read_plan(path), model, Settings(allow_contact=allowed))
            yield f"bottles {path.stem}, allow_contact={allowed}", result.verdict


def frozen_fields(name: str, verdict: Verdict) -> dict[str, Any]:
    """Return what must not change: the status, every finding, the plan's hash and the audit's measures."""
    fields = json.loads(verdict.to_json())
    # `statuses` holds the severities.
    findings = [{key: value for key, value in one.items() if key != "severity"} for one in fields["findings"]]
    audit = {key: one["value"] for key, one in fields.get("audit", {}).get("measures", {}).items()}
    statuses = [finding.status for finding in verdict.findings]
    kept = {key: fields[key] for key in ("status", "summary", "trajectory_hash")}
    return {"case": name, **kept, "findings": findings, "statuses": statuses, "audit": audit}


def main() -> int:
    """Print each verdict that differs, and return 1 if there is one."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--write", action="store_true", help="freeze the present verdicts")
    parser.add_argument("--status-only", action="store_true", help="compare nothing but each status")
    arguments = parser.parse_args()
    found = [frozen_fields(name, verdict) for name, verdict in verdicts(arguments.data)]
    if arguments.write:
        FROZEN.write_text("".join(json.dumps(one) + "\n" for one in found), encoding="utf-8")
    frozen = map(json.loads, FROZEN.read_text(encoding="utf-8").splitlines())
    differing = 0
    for before, now in zip(frozen, found, strict=True):
        if keys := [key for key in (["status"] if arguments.status_only else now) if before[key] != now[key]]:
            differing += 1
            print(now["case"], *(f"\n  {key} was {before[key]}\n  and is {now[key]}" for key in keys))
    print(f"{len(found) - differing} of {len(found)} verdicts are as they were frozen.")
    return int(bool(differing))


if __name__ == "__main__":
    raise SystemExit(main())
