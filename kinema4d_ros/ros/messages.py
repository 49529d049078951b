"""Times and trajectories, to and from their messages. The gate uses it, so it imports nothing heavy."""

from builtin_interfaces.msg import Duration, Time
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Header
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from kinema4d_ros.robot.trajectory import Trajectory, Waypoint, require_few_points
from kinema4d_ros.wire.fields import nanoseconds

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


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
