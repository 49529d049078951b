"""Times and trajectories, to and from their messages. The gate uses it, so it imports nothing heavy."""

from typing import Any

from builtin_interfaces.msg import Duration, Time
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Header
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from kinema4d_ros.robot.trajectory import Trajectory, Waypoint, require_few_points

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def nanoseconds(stamp: Time) -> int:
    """A stamp as one exact number."""
    return int(stamp.sec * 10**9 + stamp.nanosec)


def header(stamp: int, frame: str = "") -> Header:
    """A header for a stamp in nanoseconds."""
    return Header(stamp=Time(sec=stamp // 10**9, nanosec=stamp % 10**9), frame_id=frame)


def trajectory_message(trajectory: Trajectory) -> JointTrajectory:
    """The inverse of `trajectory_of`."""
    points = []
    for point in trajectory.points:
        sec, nanosec = divmod(round(point.time * 1e9), 10**9)
        points.append(
            JointTrajectoryPoint(
                positions=point.positions,
                velocities=point.velocities,
                accelerations=point.accelerations,
                time_from_start=Duration(sec=sec, nanosec=nanosec),
            )
        )
    return JointTrajectory(joint_names=trajectory.joint_names, points=points)


def trajectory_of(message: JointTrajectory) -> Trajectory:
    """Raises InputError for one that a controller would reject."""
    require_few_points(len(message.points))
    points = tuple(
        Waypoint(
            nanoseconds(p.time_from_start) / 1e9,
            tuple(p.positions),
            tuple(p.velocities),
            tuple(p.accelerations),
        )
        for p in message.points
    )
    return Trajectory(tuple(message.joint_names), points)


def fields_of(value: Any) -> Any:
    """A message as nested mappings and lists, as it would be read from a file."""
    if isinstance(value, JointTrajectory):
        require_few_points(len(value.points))
    if hasattr(value, "get_fields_and_field_types"):
        return {name: fields_of(getattr(value, name)) for name in value.get_fields_and_field_types()}
    if hasattr(value, "tolist"):
        return value.tolist()
    return [fields_of(item) for item in value] if isinstance(value, list | tuple) else value
