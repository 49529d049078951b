"""Times, poses and plans, to and from their messages."""

from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration, Time
from geometry_msgs.msg import TransformStamped
from rclpy.qos import DurabilityPolicy, QoSProfile
from scipy.spatial.transform import Rotation
from std_msgs.msg import Header
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from kinema4d_ros.geometry import Array, transform
from kinema4d_ros.robot.plan_layout import plan_from_mapping
from kinema4d_ros.robot.trajectory import Plan, Trajectory

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def nanoseconds(stamp: Time) -> int:
    """A stamp as one exact number."""
    return int(stamp.sec * 10**9 + stamp.nanosec)


def header(stamp: int, frame: str = "") -> Header:
    """A header for a stamp in nanoseconds."""
    return Header(stamp=Time(sec=stamp // 10**9, nanosec=stamp % 10**9), frame_id=frame)


def pose_of(message: TransformStamped) -> Array:
    """parent_T_child. Raises ValueError unless it is a finite rotation and translation."""
    shift, turn = message.transform.translation, message.transform.rotation
    numbers = np.array([shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w])
    if not np.isfinite(numbers).all():
        raise ValueError("the transform is not finite")
    return transform(Rotation.from_quat(numbers[3:]).as_matrix(), numbers[:3])


def transform_message(stamp: int, parent: str, child: str, parent_T_child: Array) -> TransformStamped:
    """One edge of the TF tree."""
    message = TransformStamped(header=header(stamp, parent), child_frame_id=child)
    shift, turn = message.transform.translation, message.transform.rotation
    shift.x, shift.y, shift.z = parent_T_child[:3, 3].tolist()
    turn.x, turn.y, turn.z, turn.w = Rotation.from_matrix(parent_T_child[:3, :3]).as_quat().tolist()
    return message


def plan_of(message: Any) -> Plan:
    """The plan in a JointTrajectory, RobotTrajectory or DisplayTrajectory."""
    return plan_from_mapping(_fields(message))


def trajectory_message(trajectory: Trajectory) -> JointTrajectory:
    """The inverse of `plan_of`, for one trajectory."""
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


def _fields(value: Any) -> Any:
    if hasattr(value, "get_fields_and_field_types"):
        return {name: _fields(getattr(value, name)) for name in value.get_fields_and_field_types()}
    return [_fields(item) for item in value] if isinstance(value, list | tuple) else value
