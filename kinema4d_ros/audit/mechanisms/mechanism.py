"""Models a URDF with closed loops: its points, its constraints, and its dynamics without reactions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pinocchio

from kinema4d_ros.audit.mechanisms.scores import TARGET_SETS
from kinema4d_ros.core.errors import InputError
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.robot.description import parse_urdf
from kinema4d_ros.robot.kinematics import Kinematics

FORMAT = "kinema4d.loops/1"
COULOMB_VELOCITY_SCALE = 0.05  # rad/s or m/s, over which Coulomb friction sets in
_UP = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True, eq=False)
class Markers:
    """Holds points that are fixed to links: their `links` [N] and their `local` positions [N, 3] (m)."""

    links: Array
    local: Array


class Mechanism:
    """Models a kinematic tree whose branches may be tied into loops.

    Positions [J] are those of the URDF's tree. Gravity is along -z. `declared` is a loops file's content:
    `loops`, and optionally `actuated`, `initial` and `targets`.
    """

    def __init__(self, urdf: str, declared: Mapping[str, Any] | None = None) -> None:
        self.urdf, self.declared = urdf, dict(declared or {})
        self.description = parse_urdf(urdf)
        self.kinematics = Kinematics(self.description)
        self.link_names = tuple(self.description.links)
        self.joint_names = tuple(joint.name for joint in self.kinematics.joints)
        if not self.joint_names:
            raise InputError("The URDF has no joint that moves: give the mechanism's own.")
        if self.declared.get("format", FORMAT) != FORMAT:
            raise InputError(f"The loops have the format {self.declared['format']}, not {FORMAT}: upgrade.")
        loops = self.declared.get("loops") or ()
        self.ends = [
            self.markers([loop[f"link{end}"] for loop in loops], [loop[f"point{end}"] for loop in loops])
            for end in (1, 2)
        ]
        if loops and "actuated" not in self.declared:
            raise InputError("A mechanism with loops must list its `actuated` joints.")
        self.actuated = self.joints_named(self.declared.get("actuated", self.joint_names))
        self.initial = np.zeros(len(self.joint_names))
        given = self.declared.get("initial") or {}
        self.initial[self.joints_named(list(given))] = list(given.values())
        self.targets = self.declared.get("targets") or ("planar" if self._is_planar() else "spatial")
        if self.targets not in TARGET_SETS:
            raise InputError(f"targets must be one of {', '.join(TARGET_SETS)}, not '{self.targets}'.")

    def joints_named(self, names: Sequence[str]) -> Array:
        """Return the indices of the named joints."""
        return _indices("joint", names, self.joint_names)

    def markers(self, links: Sequence[str], local: Any) -> Markers:
        """Return the markers at the `local` positions on the named links."""
        return Markers(
            _indices("link", links, self.link_names), np.array(local, dtype=float).reshape(len(links), 3)
        )

    def place(self, positions: Array, markers: Markers) -> Array:
        """Return the markers' base-frame points [..., N, 3] for positions [..., J]."""
        poses = self.kinematics.link_poses(positions)[..., markers.links, :3, :]
        return np.asarray((poses[..., :3] @ markers.local[..., None])[..., 0] + poses[..., 3])

    def place_with_jacobian(self, positions: Array, markers: Markers) -> tuple[Array, Array]:
        """Return the markers' points as one vector [3 N], and its Jacobian [3 N, J]."""
        points, jacobian = np.empty(markers.local.shape), np.empty((*markers.local.shape, len(positions)))
        for link in np.unique(markers.links):
            pose, link_jacobian = self.kinematics.pose_and_jacobian(positions, link)
            on_link = markers.links == link
            arms = markers.local[on_link] @ pose[:3, :3].T
            points[on_link] = pose[:3, 3] + arms
            jacobian[on_link] = (
                link_jacobian[:3] - np.array([pinocchio.skew(arm) for arm in arms]) @ link_jacobian[3:]
            )
        return points.ravel(), jacobian.reshape(-1, len(positions))

    def closure(self, positions: Array) -> tuple[Array, Array]:
        """Return the gaps (m) between the loops' ends as one vector, and its Jacobian."""
        first, first_jacobian = self.place_with_jacobian(positions, self.ends[0])
        second, second_jacobian = self.place_with_jacobian(positions, self.ends[1])
        return first - second, first_jacobian - second_jacobian

    def free_motions(self, positions: Array) -> Array:
        """Return a basis [J, D] of the joint velocities that keep the loops closed.

        It spans the null space of the closure Jacobian, so reactions do no work on it.
        """
        _, singular_values, directions = np.linalg.svd(
            np.vstack([self.closure(positions)[1], np.zeros(len(positions))])
        )
        return np.asarray(directions[(singular_values > 1e-5).sum() :].T)

    def friction(self, velocities: Array) -> Array:
        """Return the efforts [..., J] that the joints' viscous and Coulomb friction take."""
        viscous, coulomb = np.array([(joint.damping, joint.friction) for joint in self.kinematics.joints]).T
        return np.asarray(viscous * velocities + coulomb * np.tanh(velocities / COULOMB_VELOCITY_SCALE))

    def needed_efforts(self, positions: Array, velocities: Array, accelerations: Array) -> Array:
        """Return the actuators' efforts [T, A] for a motion [T, J], by inverse dynamics.

        The loops' reactions are projected out.
        """
        rigid_body_efforts = self.kinematics.efforts(positions, velocities, accelerations, _UP)
        efforts = rigid_body_efforts + self.friction(velocities)
        needed = []
        for configuration, effort in zip(positions, efforts, strict=True):
            free = self.free_motions(configuration)
            needed.append(np.linalg.lstsq(free[self.actuated].T, free.T @ effort, rcond=None)[0])
        return np.array(needed)

    def energies(self, positions: Array, velocities: Array) -> Array:
        """Return the sum [T] (J) of the kinetic and the potential energy."""
        return self.kinematics.energies(positions, velocities, _UP)

    def _is_planar(self) -> bool:
        poses = self.kinematics.link_poses(self.initial)
        hinges = [joint for joint in self.kinematics.moving if joint.kind != "prismatic"]
        axes = np.array([poses[self.link_names.index(joint.child), :3, :3] @ joint.axis for joint in hinges])
        return bool(hinges) and np.linalg.matrix_rank(axes, tol=1e-3) == 1


def _indices(what: str, names: Sequence[str], known: tuple[str, ...]) -> Array:
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"The URDF has no {what} '{unknown[0]}'. It has: {', '.join(known)}.")
    return np.array([known.index(name) for name in names], dtype=int)
