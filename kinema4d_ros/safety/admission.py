"""May a checked trajectory go to the controller now? Each function raises InputError with the reason why not.

The gate runs on the robot's computer, so nothing heavy is imported here.
"""

import math
from collections.abc import Mapping

from kinema4d_ros.errors import InputError
from kinema4d_ros.robot.trajectory import AT_ONCE, START_TOLERANCE, Trajectory
from kinema4d_ros.safety.verdict import Verdict


def require_pass(verdict: Verdict, digest: str, allow_unobserved: bool) -> None:
    """The verdict must be about the plan with this `digest`, and safe."""
    if verdict.status != "safe" and not (allow_unobserved and verdict.only_unobserved):
        raise InputError(f"The plan is {verdict.status}: {verdict.summary}")
    if verdict.trajectory_hash not in ("", digest):
        raise InputError("The verdict is about another trajectory.")


def require_fresh(verdict: Verdict, now: float, max_age: float) -> None:
    """The depth that last bore the verdict out must be at most `max_age` older than `now` (s)."""
    if verdict.confirmed_stamp is not None and abs(age := now - verdict.confirmed_stamp) > max_age:
        raise InputError(
            f"The verdict rests on depth that is {age:.1f} s old: check the clocks and the network."
        )


def require_at_start(
    trajectory: Trajectory, checked: Mapping[str, float], current: Mapping[str, float], late_by: float
) -> None:
    """The joints must be where they were `checked`, and where the trajectory sets out from.

    A controller skips the first `late_by` seconds of a trajectory whose stamp has passed.
    """
    if stale := [name for name in (*trajectory.joint_names, *checked) if name not in current]:
        raise InputError(f"joint_states has no fresh position for {stale[0]}.")
    for name, position in checked.items():
        if (gap := _apart(position, current[name])) > START_TOLERANCE:
            raise InputError(
                f"{name} moved by {gap:.3f} during the check: plan again from the current state."
            )
    for point in trajectory.points:
        gaps = {
            name: _apart(at, current[name])
            for name, at in zip(trajectory.joint_names, point.positions, strict=True)
        }
        if max(gaps.values()) > START_TOLERANCE:
            if point.time <= AT_ONCE:
                name = max(gaps, key=gaps.__getitem__)
                raise InputError(f"{name} is {gaps[name]:.3f} from the plan's start: plan again from there.")
            if late_by > AT_ONCE:
                raise InputError(
                    f"The trajectory's stamp passed {late_by:.2f} s ago, so the controller would "
                    "skip part of "
                    "what was checked: leave header.stamp at zero."
                )
        if point.time > max(late_by, AT_ONCE):
            break


def _apart(one: float, other: float) -> float:
    """A continuous joint may be reported a whole turn away."""
    return abs(math.remainder(one - other, math.tau))
