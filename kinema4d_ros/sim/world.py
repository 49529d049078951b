"""Simulates a robot and props in MuJoCo."""

from collections.abc import Sequence
from functools import lru_cache

import mujoco
import numpy as np
import trimesh

from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.sim.props import Prop

CONTROL_PERIOD_S = 0.025  # s between commands to the joints
_SUBSTEPS = 8
_MIN_RAISED_HEIGHT_M = 0.01


class World:
    """Simulates loose props and an arm that follows its commands exactly, as under a stiff controller.

    Each link collides as the convex hull of its visual mesh. The arm passes through fixed props.
    """

    def __init__(self, robot: Robot, props: Sequence[Prop], positions: Array) -> None:
        self.robot, self.positions = robot, positions
        bodies = "".join(_prop_xml(index, prop) for index, prop in enumerate(props))
        assets, arm = _robot_xml(robot)
        self.model = mujoco.MjModel.from_xml_string(
            f'<mujoco><compiler angle="radian"/><size memory="4M"/>'
            f'<option timestep="{CONTROL_PERIOD_S / _SUBSTEPS}" '
            'integrator="implicitfast" cone="elliptic"/><default><geom solref="0.008 1"/></default>'
            f"<asset>{assets}</asset><worldbody>{arm}{bodies}</worldbody></mujoco>"
        )
        self.data = mujoco.MjData(self.model)
        joints = [self.model.joint(f"joint{index}") for index in range(len(robot.kinematics.moving))]
        self._qpos_indices = np.array([joint.qposadr[0] for joint in joints])
        self._bodies = [self.model.body(f"prop{index}").id for index in range(len(props))]
        self._raised = [
            body
            for body, prop in zip(self._bodies, props, strict=True)
            if prop.fixed and prop.vertices[:, 2].max() > _MIN_RAISED_HEIGHT_M
        ]
        self._is_arm = self.model.geom_contype == 2
        self.data.qpos[self._qpos_indices] = robot.kinematics.with_mimics(positions)
        mujoco.mj_forward(self.model, self.data)

    def advance(self, positions: Array) -> None:
        """Run for one TICK, over which the joints move to `positions` [J]."""
        current, target = self.robot.kinematics.with_mimics(np.array([self.positions, positions]))
        # The velocity is set too, so that contacts feel the arm's speed.
        self.data.qpos[self._qpos_indices], self.data.qvel[self._qpos_indices] = (
            current,
            (target - current) / CONTROL_PERIOD_S,
        )
        mujoco.mj_step(self.model, self.data, _SUBSTEPS)
        mujoco.mj_kinematics(self.model, self.data)
        self.positions = positions

    def prop_poses(self) -> Array:
        """Return `base_T_prop` [K, 4, 4] of every prop."""
        poses = np.tile(np.eye(4), (len(self._bodies), 1, 1))
        poses[:, :3, :3] = self.data.xmat[self._bodies].reshape(-1, 3, 3)
        poses[:, :3, 3] = self.data.xpos[self._bodies]
        return poses

    def arm_penetration(self) -> float | None:
        """Return how deep (m) the arm is in a loose prop, or None if it touches none."""
        touching = self._is_arm[self.data.contact.geom].any(axis=1)
        return float(-self.data.contact.dist[touching].min()) if touching.any() else None

    def clearance(self, path: Array, horizon: float) -> tuple[float, float]:
        """Return the least gap (m, at most `horizon`) to the loose and the fixed props, over `path` [T, J].

        Nothing is simulated, and the world is of no further use. The first two links stand on the
        table, so of the fixed props they are measured only against those that rise above the base.
        """
        model, mount = self.model, self.robot.kinematics.mount
        for link in self.robot.link_meshes:
            geom = model.body(f"link{link}").geomadr[0]
            model.geom_conaffinity[geom] = 0 if not mount[link] else 9 if mount[link] <= 2 else 13
            model.geom_contype[geom] = 0
            model.geom_margin[geom] = horizon
        model.geom_conaffinity[~self._is_arm] = 0
        model.geom_contype[np.isin(model.geom_bodyid, self._raised)] = 8
        # The broad phase keeps masks and margins per body; without the middle phase it needs no boxes.
        for name in ("contype", "conaffinity"):
            masks = getattr(model, f"body_{name}")
            masks[:] = 0
            masks[model.geom_bodyid] = getattr(model, f"geom_{name}")
        model.body_margin[model.geom_bodyid] = model.geom_margin
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_MIDPHASE
        least = np.full(2, horizon)
        for positions in self.robot.kinematics.with_mimics(path):
            self.data.qpos[self._qpos_indices] = positions
            mujoco.mj_kinematics(model, self.data)
            mujoco.mj_collision(model, self.data)
            fixed = (model.geom_contype[self.data.contact.geom] >= 4).any(axis=1)
            np.minimum.at(least, fixed.astype(int), self.data.contact.dist)
        return float(least[0]), float(least[1])

    def fastest_prop(self) -> float:
        """Return the greatest speed (m/s) of a loose prop, a spin of 20 rad/s counting as 1 m/s."""
        twists = self.data.qvel[len(self._qpos_indices) :].reshape(-1, 6)
        return float(np.abs(twists * (1, 1, 1, 0.05, 0.05, 0.05)).max(initial=0))


def _xml_numbers(values: Array) -> str:
    return " ".join(f"{value:.9g}" for value in np.ravel(values).tolist())


def _xml_pose(pose: Array) -> str:
    return f'pos="{_xml_numbers(pose[:3, 3])}" xyaxes="{_xml_numbers(pose[:3, :2].T)}"'


def _prop_xml(index: int, prop: Prop) -> str:
    # Loose props hit everything; the arm and the fixed props hit only them.
    contact = 'contype="4" conaffinity="1"' if prop.fixed else 'contype="1" conaffinity="7" condim="6"'
    geoms = ""
    for part in prop.parts:
        half = np.array(part.sides) / 2
        geoms += (
            f'<geom type="{part.kind}" size="{_xml_numbers(half if part.kind == "box" else half[1:])}" '
            f'{_xml_pose(part.prop_T_part)} {contact} density="{prop.density}" '
            f'friction="{prop.friction} 0.001 0.0004"/>'
        )
    joint = "" if prop.fixed else "<freejoint/>"
    return f'<body name="prop{index}" {_xml_pose(prop.base_T_prop)}>{joint}{geoms}</body>'


@lru_cache(maxsize=32)
def _robot_xml(robot: Robot) -> tuple[str, str]:
    directions = trimesh.creation.icosphere(2).vertices
    assets = ""
    for link, mesh in (robot.link_meshes | robot.fixtures).items():
        scaled = mesh.vertices / np.ptp(mesh.vertices, axis=0)
        hull = mesh.vertices[np.unique((scaled @ directions.T).argmax(axis=0))]
        assets += f'<mesh name="link{link}" vertex="{_xml_numbers(hull)}"/>'

    def contents(name: str) -> str:
        link = robot.link_names.index(name)
        xml = '<inertial pos="0 0 0" mass="1" diaginertia="0.01 0.01 0.01"/>'
        if link in robot.link_meshes:
            xml += f'<geom type="mesh" mesh="link{link}" contype="2" conaffinity="1" friction="0.3"/>'
        if link in robot.fixtures:
            xml += f'<geom type="mesh" mesh="link{link}" contype="4" conaffinity="1" friction="0.05"/>'
        for joint in robot.description.joints:
            if joint.parent == name:
                xml += f'<body name="link{robot.link_names.index(joint.child)}" '
                xml += f'{_xml_pose(joint.parent_T_joint)} gravcomp="1">'
                if joint.kind != "fixed":
                    kind = "slide" if joint.kind == "prismatic" else "hinge"
                    xml += f'<joint name="joint{robot.kinematics.moving.index(joint)}" type="{kind}" '
                    xml += f'axis="{_xml_numbers(joint.axis)}" armature="1000"/>'
                xml += contents(joint.child) + "</body>"
        return xml

    return assets, f'<body name="link0">{contents(robot.base_frame)}</body>'
