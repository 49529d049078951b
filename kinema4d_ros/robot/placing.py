"""Places the planning scene's objects beside the robot, once its kinematics are known."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from kinema4d_ros.core.collision_objects import Chain, CollisionObject, NamedFrame, Pose
from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.planning_scene import PlanningScene
from kinema4d_ros.geometry.transforms import Array, inverse, transform
from kinema4d_ros.robot.model import Robot


def matrix_of(pose: Pose) -> Array:
    """Return the pose as a 4x4 transform."""
    return transform(Rotation.from_quat(pose.orientation).as_matrix(), pose.position)


def pose_of(matrix: Array) -> Pose:
    """Return a 4x4 transform as a Pose, which is the inverse of `matrix_of`."""
    quaternion = Rotation.from_matrix(matrix[:3, :3]).as_quat()
    return Pose(tuple(matrix[:3, 3].tolist()), tuple(quaternion.tolist()))


def placed(planning: PlanningScene, robot: Robot, positions: Array) -> PlanningScene:
    """Return the scene with each object's pose in the base frame, or in its link if it is attached.

    `positions` [J] is where the robot is now. Raises InputError for a frame or a link that is not known.
    """
    current = dict(zip(robot.joint_names, positions.tolist(), strict=True))
    base = (NamedFrame(robot.base_frame),)

    def product(chain: Chain, what: str) -> Array:
        result = np.eye(4)
        for member in chain:
            result = result @ (matrix_of(member) if isinstance(member, Pose) else locate(member, what))
        return result

    def locate(frame: NamedFrame, what: str) -> Array:
        placement = frame.state.placement or planning.placement
        if frame.name in robot.link_names:
            base_T_link = robot.link_poses(robot.positions({**current, **frame.state.joints}))
            pose = base_T_link[robot.link_names.index(frame.name)]
            pose = matrix_of(placement[1]) @ pose if placement else pose
        elif frame.otherwise:
            pose = product(frame.otherwise, what)
        elif not frame.name or (placement and placement[0] == frame.name):
            pose = np.eye(4)
        else:
            raise InputError(
                f"The planning scene's {what} is in the frame '{frame.name}', which is no link of the URDF, "
                "no object or subframe, and no fixed frame of the scene: give it in one of those."
            )
        return inverse(pose) if frame.inverted else pose

    def in_base(chain: Chain, pose: Pose, what: str) -> Pose:
        if chain == base and not planning.placement:
            return pose
        return pose_of(inverse(product(base, what)) @ product((*chain, pose), what))

    def world_object(obj: CollisionObject) -> CollisionObject:
        return replace(obj, frame=base, pose=in_base(obj.frame, obj.pose, f"object '{obj.name}'"))

    def attached_object(obj: CollisionObject) -> CollisionObject:
        if obj.link not in robot.link_names:
            raise InputError(f"'{obj.name}' is attached to '{obj.link}', which is no link of the URDF.")
        if not obj.frame:
            return obj
        return replace(obj, frame=(), pose=pose_of(product((*obj.frame, obj.pose), f"'{obj.name}'")))

    for link in (*planning.padding, *planning.scale):
        if link not in robot.link_names:
            raise InputError(
                f"The planning scene pads or scales '{link}', which is no link of the URDF: "
                "give MoveIt and the predictor the same URDF."
            )
    if tree := planning.octomap:
        tree = replace(tree, frame=base, origin=in_base(tree.frame, tree.origin, "octomap"))
    world, attached = tuple(map(world_object, planning.world)), tuple(map(attached_object, planning.attached))
    return replace(planning, world=world, attached=attached, octomap=tree, placement=None)
