"""Turns end-effector actions (tool poses and gripper openings) into joint motion by IK."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

from kinema4d_ros.core import bounds
from kinema4d_ros.core.collision_objects import Pose
from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.plan import Plan, Trajectory, Waypoint
from kinema4d_ros.core.plan_layout import seconds_of
from kinema4d_ros.geometry.transforms import Array, apply, interpolate_poses
from kinema4d_ros.robot.ik import solve_ik
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.robot.placing import matrix_of

# The tool's speeds where the path gives no times.
_DEFAULT_SPEED_M_S = 0.1
_DEFAULT_ANGULAR_SPEED_RAD_S = 0.5
_IK_STEP_S = 0.1  # between two IK solutions, at those speeds
_MAX_JOINT_JUMP = 0.5  # rad or m between two IK solutions
_TOOL_NAMES = ("tcp", "tool0", "_ee", "eef", "flange")


@dataclass(frozen=True, eq=False)
class ToolPath:
    """Holds poses `frame_T_tool` [N, 4, 4] at `times` [N] (s from the first; all zero if not given).

    `openings` [N] go from 0 (closed) to 1 (open), and are NaN where the gripper stays as it is.
    An empty `frame` is the base, and an empty `link` the end of the arm.
    """

    frame_T_tool: Array
    times: Array
    openings: Array
    frame: str = ""
    link: str = ""


def tool_path_from_mapping(data: Mapping[str, Any]) -> ToolPath:
    """Read a `nav_msgs/Path`. A file may add `link`, and a `gripper` beside each `pose`."""
    try:
        poses = data["poses"]
        bounds.require_at_most(len(poses), bounds.PLAN_POINTS, "The tool path has {} poses", "split it")
        if not poses:
            raise InputError("The tool path has no poses: give at least one.")
        headers = [data.get("header") or {}, *(item.get("header") or {} for item in poses)]
        frames = {str(header.get("frame_id") or "").lstrip("/") for header in headers} - {""}
        stamps = np.array([seconds_of(header.get("stamp", 0)) for header in headers[1:]])
        path = ToolPath(
            frame_T_tool=np.array([matrix_of(Pose.from_mapping(dict(item["pose"]))) for item in poses]),
            times=stamps - stamps[0],
            openings=np.array([float(item.get("gripper", np.nan)) for item in poses]),
            frame=min(frames, default=""),
            link=str(data.get("link", "")),
        )
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"The tool path is not laid out like a nav_msgs/Path ({error!r}).") from error
    if len(frames) > 1:
        raise InputError(f"The tool path mixes the frames {', '.join(sorted(frames))}: use one.")
    for index, (step, opening) in enumerate(zip(np.diff(path.times, prepend=-1), path.openings, strict=True)):
        if path.times.any() and not 0 < step < np.inf:
            raise InputError(
                f"Pose {index} of the tool path is not later than the one before: stamp them in order."
            )
        if opening < 0 or opening > 1:
            raise InputError(f"Pose {index} of the tool path has the opening {opening:g}: give 0 to 1.")
    return path


def plan_from_tool_path(robot: Robot, path: ToolPath, base_T_frame: Array, start: Array) -> Plan:
    """Return a plan from the positions `start` [J] that takes the tool through the path in straight lines."""
    tool = _tool_link(robot, path.link)
    current_pose, positions = robot.link_poses(start)[tool], start
    fingers, closed, opened = _gripper(robot, tool, start)
    if not len(fingers) and np.isfinite(path.openings).any():
        raise InputError(
            f"The tool path gives openings, but no limited finger joint is at {robot.link_names[tool]}."
        )
    points = [Waypoint(0.0, tuple(start.tolist()))]
    for index, (goal, opening) in enumerate(
        zip(base_T_frame @ path.frame_T_tool, path.openings, strict=True)
    ):
        angle = Rotation.from_matrix(goal[:3, :3] @ current_pose[:3, :3].T).magnitude()
        nominal_time = max(
            float(np.linalg.norm(goal[:3, 3] - current_pose[:3, 3])) / _DEFAULT_SPEED_M_S,
            angle / _DEFAULT_ANGULAR_SPEED_RAD_S,
        )
        grip_start = positions[fingers]
        grip_end = grip_start if np.isnan(opening) else closed + opening * (opened - closed)
        span = max(nominal_time, 0.02 if np.allclose(grip_start, grip_end, atol=1e-4) else 1.0)
        if index and path.times.any():
            span = path.times[index] - path.times[index - 1]
        fractions, start_time = (
            np.linspace(0, 1, min(int(nominal_time / _IK_STEP_S), 2000) + 2)[1:],
            points[-1].time,
        )
        for fraction, pose in zip(
            fractions, interpolate_poses(np.arange(2), np.array([current_pose, goal]), fractions), strict=True
        ):
            solution = solve_ik(robot.kinematics, tool, pose, positions)
            if solution is None or np.abs(solution - positions).max() > _MAX_JOINT_JUMP:
                goal_text = ", ".join(f"{value:.3f}" for value in goal[:3, 3])
                raise InputError(
                    f"{robot.link_names[tool]} cannot reach pose {index} of the tool path, at {goal_text} in "
                    f"{robot.base_frame}, in a straight line: move that pose, or add one before it."
                )
            positions = solution
            positions[fingers] = grip_start + fraction * (grip_end - grip_start)
            points.append(Waypoint(round(start_time + fraction * span, 9), tuple(positions.tolist())))
        bounds.require_at_most(len(points), bounds.PLAN_POINTS, "The tool path needs {} points", "split it")
        current_pose = goal
    notes = []
    if not path.times.any():
        notes.append(f"The tool path has no times, so it is taken at {_DEFAULT_SPEED_M_S} m/s.")
    return Plan((Trajectory(robot.joint_names, tuple(points)),), notes=tuple(notes))


def _tool_link(robot: Robot, name: str) -> int:
    """Return the named link; or else the hand's link that is named like a tool, or its last link."""
    if name:
        if name not in robot.link_names:
            raise InputError(f"The tool link '{name}' is none of {', '.join(robot.link_names)}.")
        return robot.link_names.index(name)
    hands = {int(robot.kinematics.mount[link]) for link in robot.hand_links}
    palms = {body for body in hands if not hands & set(_chain_to_base(robot, body)[1:])}
    if len(palms) != 1:
        raise InputError(
            "The robot has several hands: name the tool's link (`link` in a file, or tool_link)."
        )
    links = np.flatnonzero(robot.kinematics.mount == palms.pop()).tolist()
    named = [link for word in _TOOL_NAMES for link in links if word in robot.link_names[link].lower()]
    return int(named[0] if named else links[-1])


def _chain_to_base(robot: Robot, body: int) -> list[int]:
    """Return a rigid body, numbered as in `Kinematics.mount`, then those between it and the base."""
    chain = [body]
    while chain[-1]:
        parent = robot.kinematics.moving[chain[-1] - 1].parent
        chain.append(int(robot.kinematics.mount[robot.link_names.index(parent)]))
    return chain


def _gripper(robot: Robot, tool: int, start: Array) -> tuple[Array, Array, Array]:
    """Return the indices of the finger joints, and their closed and open positions."""
    kinematics, palm = robot.kinematics, int(robot.kinematics.mount[tool])
    hand = [link for link in robot.link_meshes if palm in _chain_to_base(robot, int(kinematics.mount[link]))]

    def spread(index: int, position: float) -> float:
        poses = robot.link_poses(np.where(np.arange(len(start)) == index, position, start))
        centroids = [apply(poses[link], robot.link_meshes[link].vertices).mean(axis=0) for link in hand]
        return float(pdist(centroids).sum())

    fingers = []
    for index, joint in enumerate(kinematics.joints):
        if palm in _chain_to_base(robot, kinematics.moving.index(joint) + 1)[1:] and np.isfinite(joint.upper):
            if spread(index, joint.upper) >= spread(index, joint.lower):
                fingers.append((index, joint.lower, joint.upper))
            else:
                fingers.append((index, joint.upper, joint.lower))
    indices, closed, opened = np.reshape(fingers, (-1, 3)).T
    return indices.astype(int), closed, opened
