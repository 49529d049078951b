"""Converts times and trajectories to and from messages. The gate uses it, so it imports nothing heavy."""

from builtin_interfaces.msg import Duration, Time
from moveit_msgs.msg import RobotTrajectory
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Header
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.plan import Plan, Trajectory, Waypoint, require_few_points
from kinema4d_ros.messages.fields import nanoseconds

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def header(stamp: int, frame: str = "") -> Header:
    """Return a header for a stamp in nanoseconds."""
    return Header(stamp=Time(sec=stamp // 10**9, nanosec=stamp % 10**9), frame_id=frame)


def trajectory_message(trajectory: Trajectory) -> JointTrajectory:
    """Return the trajectory as a message. This inverts `trajectory_of`."""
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


def plan_of(message: RobotTrajectory) -> Plan:
    """Return the plan that the message commands. Raises InputError if that cannot be checked."""
    trajectory = trajectory_of(message.joint_trajectory)
    require_nothing_unchecked(message)
    return Plan((trajectory,))


def require_nothing_unchecked(message: RobotTrajectory) -> None:
    """Refuse, by its name, a field that moves the robot and that no check follows."""
    if message.multi_dof_joint_trajectory.points:
        raise InputError(
            "The plan has multi_dof points, and a multi-DOF joint cannot be checked: plan the arm alone."
        )
    for index, point in enumerate(message.joint_trajectory.points):
        if any(point.effort):
            raise InputError(
                f"Point {index} of the trajectory has an effort, and what that does to the arm cannot be "
                "checked: leave effort empty."
            )


def trajectory_of(message: JointTrajectory) -> Trajectory:
    """Return the message's trajectory. Raises InputError for one that a controller would reject."""
    require_few_points(len(message.points))
    points = tuple(
        Waypoint(
            nanoseconds(point.time_from_start) / 1e9,
            tuple(point.positions),
            tuple(point.velocities),
            tuple(point.accelerations),
        )
        for point in message.points
    )
    return Trajectory(tuple(message.joint_names), points)
