"""The robot: kinematics and geometry from one URDF."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import trimesh

from kinema4d_ros import bounds
from kinema4d_ros.errors import InputError
from kinema4d_ros.geometry import Array, apply, inverse
from kinema4d_ros.pointmap.mesh import Mesh
from kinema4d_ros.pointmap.render import stream
from kinema4d_ros.robot.description import Description, Joint, parse_srdf, parse_urdf
from kinema4d_ros.robot.kinematics import Kinematics
from kinema4d_ros.robot.meshes import load_visual
from kinema4d_ros.robot.planning_scene import Body
from kinema4d_ros.robot.solid import Solid

_LARGEST_BASE = 0.6  # m; a static link longer than this is furniture
_BASE_REACH = 0.25  # m from a first joint, within which a static link is the robot's own base
_HAND = 0.35  # m from the wrist to the last finger joint
_LARGEST_LINK = 30.0  # m


class Robot:
    """A URDF with its meshes loaded. The base frame is its root link.

    Static links other than the arm's base (a table, a camera post) are `fixtures`: they belong to
    the scene, so they are neither drawn as the robot nor filtered out of the depth.
    """

    def __init__(self, urdf: str, search: Sequence[Path] = (), srdf: str = "") -> None:
        """`search` lists folders in which relative mesh paths and packages are looked for first."""
        self.allowed_pairs = parse_srdf(srdf) if srdf else None
        """The pairs of links that may touch, or None where nobody has said."""
        self.urdf, self.search = urdf, tuple(search)
        self.description = parse_urdf(urdf)
        self.kinematics = Kinematics(self.description)
        self.link_names = tuple(self.description.links)
        self.joint_names = tuple(joint.name for joint in self.kinematics.joints)
        self.held: dict[int, Body] = {}
        """The links that are held objects."""
        meshes = _load_meshes(self.description, search)
        for link, mesh in meshes.items():
            if not 0 < (size := np.ptp(mesh.vertices, axis=0).max()) < _LARGEST_LINK:
                raise InputError(
                    f"The link '{self.link_names[link]}' is {size:.0f} m long: check its size. "
                    'A mesh in millimetres needs scale="0.001 0.001 0.001".'
                )
        if not any(self.kinematics.mount[link] for link in meshes):
            raise InputError("No moving link of the URDF has geometry: add <visual> elements.")
        self.fixtures = {link: mesh for link, mesh in meshes.items() if self._is_fixture(link, mesh)}
        self.link_meshes = {link: mesh for link, mesh in meshes.items() if link not in self.fixtures}
        self.mesh = Mesh.join(list(self.link_meshes.values()))

    @property
    def base_frame(self) -> str:
        """The name of the root link."""
        return self.link_names[0]

    def planning_name(self, link: int) -> str:
        """What MoveIt calls a link, or the held object that it is."""
        return self.held[link].name if link in self.held else self.link_names[link]

    def with_held(self, body: Body, link_T_mesh: Array, mesh: Mesh) -> "Robot":
        """A copy with one more link, which is `body` fixed to the link that holds it."""
        robot, link, name = copy.copy(self), len(self.link_names), f"held {body.name}"
        name += f" {link}" * (name in self.link_names)
        joint = Joint(name, "fixed", body.link, name, link_T_mesh, np.zeros(3), 0, 0, np.inf, np.inf, None)
        links, joints = {**self.description.links, name: ()}, (*self.description.joints, joint)
        robot.description = replace(self.description, links=links, joints=joints)
        robot.kinematics, robot.link_names = Kinematics(robot.description), tuple(links)
        robot.held = self.held | {link: body}
        robot.link_meshes = self.link_meshes | {link: replace(mesh, parts=np.full_like(mesh.parts, link))}
        robot.mesh = Mesh.join(list(robot.link_meshes.values()))
        for stale in ("hand_links", "reach"):
            vars(robot).pop(stale, None)
        robot.solids = (*self.solids, Solid.from_triangles(link, mesh.vertices, mesh.faces))
        return robot

    @cached_property
    def solids(self) -> tuple[Solid, ...]:
        """A distance field for each drawn link."""

        def build(link: int) -> Solid:
            mesh = self.link_meshes[link]
            return Solid.from_triangles(link, mesh.vertices, mesh.faces)

        return tuple(stream(build, self.link_meshes))

    @cached_property
    def fixture_points(self) -> dict[int, Array]:
        """Points [N, 3] about 5 mm apart on each fixture, in its link's frame."""
        points = {}
        for link, mesh in self.fixtures.items():
            surface = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
            count = int(min(surface.area / 0.005**2, 400_000)) + 8
            points[link] = trimesh.sample.sample_surface(surface, count, seed=0)[0]
        return points

    @cached_property
    def hand_links(self) -> tuple[int, ...]:
        """The drawn links that can carry a tool: the ends of the chain, and a gripper's palm."""
        mount = dict(zip(self.link_names, self.kinematics.mount.tolist(), strict=True))
        rest = self.link_poses(np.zeros(len(self.joint_names)))[:, :3, 3]
        place = dict(zip(self.link_names, rest, strict=True))
        # For each link, the drawn links that it carries, itself included.
        carried = {name: {name} if link in self.link_meshes else set() for link, name in enumerate(mount)}
        for joint in reversed(self.description.joints):
            carried[joint.parent] |= carried[joint.child]
        hands = set()
        for joint in self.kinematics.moving:
            body = mount[joint.child]
            branches = sum(mount[j.parent] == body and bool(carried[j.child]) for j in self.kinematics.moving)
            compact = all(np.linalg.norm(place[n] - place[joint.child]) < _HAND for n in carried[joint.child])
            if branches == 0 or (branches > 1 and compact):
                hands |= carried[joint.child]
        return tuple(sorted(self.link_names.index(name) for name in hands))

    @cached_property
    def reach(self) -> tuple[Array, float]:
        """The centre (base frame) and radius (m) of a ball that the robot cannot leave."""
        rest = self.link_poses(np.zeros(len(self.joint_names)))
        index = {name: link for link, name in enumerate(self.link_names)}
        centre = rest[index[self.kinematics.moving[0].child], :3, 3]
        farthest = np.linalg.norm(rest[:, :3, 3] - centre, axis=1)
        for joint in self.description.joints:
            parent, child = index[joint.parent], index[joint.child]
            if self.kinematics.mount[parent]:
                farthest[child] = farthest[parent] + np.linalg.norm(joint.parent_T_joint[:3, 3])
            if joint.kind == "prismatic":
                farthest[child] += min(max(-joint.lower, joint.upper), _LARGEST_LINK)
        return centre, max(
            float(farthest[link] + np.linalg.norm(mesh.vertices, axis=1).max())
            for link, mesh in self.link_meshes.items()
        )

    def positions(self, joints: Mapping[str, float]) -> Array:
        """Positions [J] in the order of `joint_names`. Names that are not the robot's are ignored."""
        missing = [name for name in self.joint_names if not np.isfinite(joints.get(name, np.nan))]
        if missing:
            raise InputError(
                f"The joint state has no position for {', '.join(missing)}. "
                f"It holds: {', '.join(joints) or 'nothing'}."
            )
        return np.array([joints[name] for name in self.joint_names], dtype=np.float64)

    def link_poses(self, positions: Array) -> Array:
        """`base_T_link` [..., L, 4, 4] for positions [..., J]."""
        return self.kinematics.link_poses(positions)

    def _is_fixture(self, link: int, mesh: Mesh) -> bool:
        mount = self.kinematics.mount
        if mount[link]:
            return False
        rest = self.link_poses(np.zeros(len(self.joint_names)))
        shoulders = [
            rest[self.link_names.index(joint.child), :3, 3]
            for joint in self.kinematics.moving
            if not mount[self.link_names.index(joint.parent)]
        ]
        local = apply(inverse(rest[link]), np.array(shoulders))
        low, high = mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)
        gap = np.linalg.norm(local - np.clip(local, low, high), axis=1).min()
        return bool(gap > _BASE_REACH or (high - low).max() > _LARGEST_BASE)


def _load_meshes(description: Description, search: Sequence[Path]) -> dict[int, Mesh]:
    meshes, triangles = {}, 0
    for link, visuals in enumerate(description.links.values()):
        pieces = []
        for visual in visuals:
            pieces.append(load_visual(visual, link, search))
            triangles += len(pieces[-1].faces)
            bounds.require_at_most(
                triangles, bounds.TRIANGLES, "The robot has {} triangles or more", "simplify its meshes"
            )
        if pieces:
            meshes[link] = Mesh.join(pieces)
    return meshes


def distance_to(solids: Sequence[Solid], base_T_link: Array, points: Array) -> tuple[Array, Array]:
    """Signed distance [N] (m) of base-frame points to the posed solids, and the nearest one's link."""
    distances = np.array(
        [solid.distance(apply(inverse(base_T_link[solid.link]), points)) for solid in solids]
    )
    links = np.array([solid.link for solid in solids])
    return distances.min(axis=0), links[distances.argmin(axis=0)]
