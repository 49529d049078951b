"""Says when a trajectory's motion is due, so that it can be held and checked then, and not before.

A controller takes `header.stamp` for the trajectory's time zero. It skips what is past by then, and it
stretches the way to the first point over all the time that is left. Only with a zero stamp does it follow
the curve that was checked, so that is how every trajectory is handed on.
"""

from collections.abc import Mapping
from copy import deepcopy

from builtin_interfaces.msg import Duration
from trajectory_msgs.msg import JointTrajectory

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.plan import IMMEDIATE_START_S
from kinema4d_ros.messages.fields import nanoseconds, stamp_of
from kinema4d_ros.ros.conversion.messages import header

_MAX_HOLD_S = 60.0
_AT_REST_TOLERANCE = 0.001  # rad or m between the robot and a first point that is no motion


def departure(
    trajectory: JointTrajectory, arrived: int, current: Mapping[str, float], max_age: float
) -> tuple[int, JointTrajectory]:
    """Return when a valid trajectory's motion is due (ns), and the trajectory from then on, unstamped.

    It `arrived` at that time (ns), with the joints at `current`. A standstill at its start is waited out
    like a stamp, unless it has no stamp and the standstill is within the `max_age` (s) of a verdict.
    Raises InputError if the motion is overdue, or is too far ahead.
    """
    stamp = stamp_of(trajectory)
    first, standstill = _standstill(trajectory, current)
    if not stamp and standstill <= max_age * 1e9:
        return arrived, trajectory
    due = (stamp or arrived) + standstill
    if due < arrived:
        raise InputError(
            f"The trajectory's stamp passed {(arrived - stamp) / 1e9:.2f} s ago, so the controller would "
            "skip part of what was checked: leave header.stamp at zero."
        )
    if (ahead := (due - arrived) / 1e9) > _MAX_HOLD_S:
        raise InputError(
            f"By its header.stamp and its times, the motion starts in {ahead:.0f} s, and none is held for "
            f"over {_MAX_HOLD_S:.0f} s: send it later, or check use_sim_time and the clocks."
        )
    points = deepcopy(trajectory.points[first:])
    for point in points:
        sec, nanosec = divmod(nanoseconds(point.time_from_start) - standstill, 10**9)
        point.time_from_start = Duration(sec=sec, nanosec=nanosec)
    unstamped = header(0, trajectory.header.frame_id)
    return due, JointTrajectory(header=unstamped, joint_names=trajectory.joint_names, points=points)


def _standstill(trajectory: JointTrajectory, current: Mapping[str, float]) -> tuple[int, int]:
    """Return the index and time (ns) of the point from which the robot sets out; zeros if it is at once."""
    points, start = trajectory.points, trajectory.points[0].positions
    is_at_start = nanoseconds(points[0].time_from_start) <= IMMEDIATE_START_S * 1e9 or all(
        name in current and abs(position - current[name]) <= _AT_REST_TOLERANCE
        for name, position in zip(trajectory.joint_names, start, strict=True)
    )
    moves = [
        point.positions != start or any(point.velocities) or any(point.accelerations) for point in points
    ]
    if not is_at_start or moves[0] or not any(moves):
        return 0, 0
    last = moves.index(True) - 1
    return last, nanoseconds(points[last].time_from_start)
