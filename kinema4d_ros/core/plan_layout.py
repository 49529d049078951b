"""Builds a Plan from nested mappings laid out like the ROS messages, from a file or from a topic."""

from collections.abc import Mapping
from typing import Any

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.plan import Plan, Trajectory, Waypoint, require_few_points
from kinema4d_ros.core.planning_scene import attached_objects_in


def plan_from_mapping(data: Any) -> Plan:
    """Read the fields of a JointTrajectory, RobotTrajectory or DisplayTrajectory."""
    try:
        if "trajectory" not in data:
            return Plan((_trajectory(data),))
        parts = data["trajectory"]
        state = data.get("trajectory_start") or {}
        joints = state.get("joint_state") or {}
        attached = state.get("attached_collision_objects") or ()
        names, positions = joints.get("name") or (), _numbers(joints.get("position"))
        if len(names) != len(positions):
            raise InputError(f"trajectory_start has {len(names)} names for {len(positions)} positions.")
        return Plan(
            tuple(map(_trajectory, [parts] if isinstance(parts, Mapping) else parts)),
            dict(zip(map(str, names), positions, strict=True)),
            attached_objects_in(attached),
        )
    except KeyError as error:
        raise InputError(
            f"The plan has no field {error}: give a JointTrajectory, RobotTrajectory or "
            "DisplayTrajectory as `ros2 topic echo --full-length` prints it."
        ) from error
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(
            f"The plan is not laid out like a trajectory message ({error}): save it with "
            "`ros2 topic echo --full-length`."
        ) from error


def _trajectory(data: Mapping[str, Any]) -> Trajectory:
    if (data.get("multi_dof_joint_trajectory") or {}).get("points"):
        raise InputError("The plan moves a multi-DOF joint, which cannot be checked: plan the arm alone.")
    data = data.get("joint_trajectory", data)
    require_few_points(len(data["points"]))
    points = tuple(
        Waypoint(
            seconds_of(point["time_from_start"]),
            _numbers(point["positions"]),
            _numbers(point.get("velocities")),
            _numbers(point.get("accelerations")),
        )
        for point in data["points"]
    )
    return Trajectory(tuple(map(str, data["joint_names"])), points)


def _numbers(values: Any) -> tuple[float, ...]:
    if isinstance(values, str | Mapping):
        raise TypeError(f"{values!r} is not a list of numbers")
    return () if values is None else tuple(map(float, values))


def seconds_of(duration: Any) -> float:
    """Return seconds from a number, or from a ROS 1 or ROS 2 duration or stamp."""
    if not isinstance(duration, Mapping):
        return float(duration)
    units = {"sec": 1.0, "secs": 1.0, "nanosec": 1e-9, "nsecs": 1e-9}
    if unknown := set(duration) - set(units):
        raise ValueError(f"time_from_start takes sec and nanosec, not {unknown.pop()}")
    return sum(float(value) * units[key] for key, value in duration.items())


def plan_to_mapping(plan: Plan) -> dict[str, Any]:
    """Return the plan in the layout of a DisplayTrajectory."""

    def fields(point: Waypoint) -> dict[str, Any]:
        sec, nanosec = divmod(round(point.time * 1e9), 10**9)
        return {
            "positions": list(map(float, point.positions)),
            "velocities": list(map(float, point.velocities)),
            "accelerations": list(map(float, point.accelerations)),
            "time_from_start": {"sec": sec, "nanosec": nanosec},
        }

    return {
        "trajectory": [
            {
                "joint_trajectory": {
                    "joint_names": list(part.joint_names),
                    "points": [fields(point) for point in part.points],
                }
            }
            for part in plan.trajectories
        ],
        "trajectory_start": {
            "joint_state": {"name": list(plan.start), "position": list(map(float, plan.start.values()))},
            "attached_collision_objects": [obj.to_mapping() for obj in plan.attached_objects],
        },
    }
