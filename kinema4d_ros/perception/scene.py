"""Builds, from one observation, the scene that the checks and the models work on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kinema4d_ros.geometry.observation import Observation
from kinema4d_ros.geometry.render import Pointmap, render
from kinema4d_ros.geometry.transforms import Array, apply, inverse, unit
from kinema4d_ros.perception.depth import back_project, without_flying_pixels
from kinema4d_ros.perception.objects import MAX_OBJECT_SIZE_M, LooseObject, find_objects
from kinema4d_ros.perception.planes import Plane, find_planes, find_up
from kinema4d_ros.perception.self_filter import filter_robot, mixed_pixels
from kinema4d_ros.perception.supports import Support, outline
from kinema4d_ros.perception.tool import Tool, find_tools
from kinema4d_ros.robot.link_sdf import LinkSDF
from kinema4d_ros.robot.model import Robot

FIXED = -1
"""This is the instance id of points that belong to no loose object."""

WORKSPACE_HEIGHT_M = 0.3  # above a supporting surface
_MIN_PATCH_PIXELS = 3  # a smaller patch is sensor noise
_MAX_PLANE_SNAP_M = 0.006  # fixed points this near to a support may be projected onto it
_MIN_LEVEL_COSINE = np.cos(np.radians(8))


@dataclass(frozen=True, eq=False)
class Scene:
    """Holds what was perceived, all in the base frame and at the moment of the observation.

    `points` is [H, W, 3]. `is_robot` [H, W] marks the readings of the robot and its tools, and
    `is_scene` the trusted readings of all else. `rendered` is the robot as the URDF has it.
    """

    robot: Robot
    observation: Observation
    base_T_link: Array
    rendered: Pointmap
    points: Array
    is_robot: Array
    is_scene: Array
    up: Array
    supports: tuple[Support, ...]
    walls: tuple[Plane, ...]
    objects: tuple[LooseObject, ...]
    tools: tuple[Tool, ...]

    @property
    def sdfs(self) -> tuple[LinkSDF, ...]:
        """Return the SDFs of all that the robot's links and tools occupy."""
        return (*self.robot.sdfs, *(tool.sdf for tool in self.tools))

    @property
    def visible_sdfs(self) -> tuple[LinkSDF, ...]:
        """Return the SDFs of the links and tools as a camera sees them."""
        return (*self.robot.visible_sdfs, *(tool.sdf for tool in self.tools))

    @property
    def moving_sdfs(self) -> tuple[LinkSDF, ...]:
        """Return the SDFs that some joint can move."""
        return tuple(sdf for sdf in self.sdfs if self.robot.kinematics.mount[sdf.link])

    def in_workspace(self, points: Array, box: Sequence[float] | None, below: float = 0.0) -> Array:
        """Return which points [N, 3] are in the workspace.

        That is `box`; or without one, the space just over a support and down to `below` (m) under it.
        """
        if box is not None:
            return np.asarray(((points >= box[:3]) & (points <= box[3:])).all(axis=1))
        # With no surface to tell where things stand, they could be anywhere.
        inside = np.full(len(points), not self.supports)
        for support in self.supports:
            inside |= support.above(points, -below, WORKSPACE_HEIGHT_M)
        return inside

    def in_reach(self, points: Array) -> Array:
        """Return which points [N, 3] the robot could get to."""
        centre, radius = self.robot.reach
        return np.asarray(np.linalg.norm(points - centre, axis=1) < radius)

    @cached_property
    def instance_id(self) -> Array:
        """Return the instance id of each pixel [H, W]: an index into `objects`, or FIXED."""
        instance_id = np.full(self.is_scene.shape, FIXED, dtype=np.int16)
        for index, item in enumerate(self.objects):
            instance_id.ravel()[item.pixels] = index
        return instance_id

    @cached_property
    def obstacles(self) -> tuple[Array, Array]:
        """Return all that the robot can hit, as points [N, 3] and their instance ids [N].

        These are the measured points, the occluded parts of the supports, and the URDF's fixtures.
        """
        extra = [self._occluded_points(support) for support in self.supports]
        extra += [apply(self.base_T_link[link], local) for link, local in self.robot.fixture_points.items()]
        measured = np.flatnonzero(self.is_scene)
        points = np.concatenate([self.points.reshape(-1, 3)[measured], *extra], dtype=np.float32)
        instance_ids = np.full(len(points), FIXED, dtype=np.int16)
        instance_ids[: len(measured)] = self.instance_id.ravel()[measured]
        # A plane fitted to thousands of readings is surer than any one of them.
        for support in self.supports:
            height = support.plane.height(points)
            on_plane = (np.abs(height) < min(_MAX_PLANE_SNAP_M, 4 * support.plane.noise + 0.001)) & (
                instance_ids == FIXED
            )
            points -= np.outer(height * on_plane, support.plane.normal.astype(np.float32))
        return points, instance_ids

    def _occluded_points(self, support: Support) -> Array:
        """Return the support's unseen points [N, 3], less those by which its grid overshoots a fixture."""
        points = support.unseen_points()
        steps = support.cell * support.base_T_support[:3, :2].T
        for link in self.robot.fixtures:
            outside = np.flatnonzero(~self.robot.on_fixture(link, points))
            beside = [self.robot.on_fixture(link, points[outside] + step) for step in (*steps, *-steps)]
            points = np.delete(points, outside[np.any(beside, axis=0)], axis=0)
        return points


def perceive(robot: Robot, observation: Observation, up: Sequence[float] | None = None) -> Scene:
    """Self-filter the robot, and find surfaces and objects. `up` (base frame) is estimated if not given."""
    camera, pose = observation.camera, observation.base_T_optical
    base_T_link = robot.link_poses(robot.positions(observation.joints))
    rendered = render(robot.mesh, inverse(pose) @ base_T_link, camera)
    depth = without_flying_pixels(observation.depth, camera)
    points = back_project(depth, camera, pose)
    self_filter = filter_robot(robot, base_T_link, rendered, depth, points, camera)
    is_robot, is_scene = self_filter.robot.copy(), self_filter.patches > 0

    # A far room would crowd the cell's own surfaces out of the search.
    centre, radius = robot.reach
    offset = points - centre.astype(np.float32)
    nearby = is_scene & ~is_robot & (np.einsum("ijk,ijk->ij", offset, offset) < (radius + 0.3) ** 2)
    planes = find_planes(points, depth, nearby, camera, pose[:3, 3])
    upward = find_up(planes, pose) if up is None else unit(np.array(up, dtype=float))
    level = [plane for plane in planes if plane.normal @ upward > _MIN_LEVEL_COSINE]
    outlines = [outline(plane, points, depth, camera, pose) for plane in level]
    supports = [support for support in outlines if support is not None]
    supports.sort(key=lambda support: -float(support.plane.samples.mean(axis=0) @ upward))

    tools = find_tools(robot, base_T_link, self_filter, points, pose[:3, 3], supports)
    for tool in tools:
        is_robot |= tool.pixels
    is_scene &= ~is_robot & ~mixed_pixels(self_filter.patches, depth, is_robot, camera)
    is_scene &= (np.bincount(self_filter.patches.ravel()) >= _MIN_PATCH_PIXELS)[self_filter.patches]

    unassigned = is_scene & nearby
    walls = tuple(plane for plane in planes if _is_wall(plane, upward))
    for wall in walls:
        unassigned &= ~(np.abs(wall.height(points)) < 1.5 * wall.tolerance(depth))
    # What touches the robot's base is its mounting.
    anchored = (self_filter.distance < 0.015) & (robot.kinematics.mount == 0)[self_filter.link]
    anchored |= _on_small_fixtures(robot, base_T_link, points)
    objects: list[LooseObject] = []
    for support in supports:
        found = find_objects(support, points, unassigned, anchored, observation)
        # The arm can cut a piece the size of an object off the image of a rail or a mast.
        objects += [
            item for item in found if not robot.is_part_of_fixture(points.reshape(-1, 3)[item.pixels])
        ]
        for item in found:
            unassigned.ravel()[item.pixels] = False
    return Scene(
        robot=robot,
        observation=observation,
        base_T_link=base_T_link,
        rendered=rendered,
        points=points,
        is_robot=is_robot,
        is_scene=is_scene,
        up=upward,
        supports=tuple(supports),
        walls=walls,
        objects=tuple(objects),
        tools=tools,
    )


def _on_small_fixtures(robot: Robot, base_T_link: Array, points: Array) -> Array:
    """Return the pixels on parts of the URDF that would otherwise pass for loose objects."""
    inside = np.zeros(points.shape[:2], dtype=bool)
    for link, mesh in robot.fixtures.items():
        low, high = mesh.vertices.min(axis=0) - 0.002, mesh.vertices.max(axis=0) + 0.002
        if (high - low).max() < 1.5 * MAX_OBJECT_SIZE_M:
            local = apply(inverse(base_T_link[link]), points)
            inside |= ((local > low) & (local < high)).all(axis=2)
    return inside


def _is_wall(plane: Plane, up: Array) -> bool:
    """Return whether the plane is upright, and too long to be the side of a loose object."""
    along = plane.samples @ unit(np.cross(plane.normal, up))
    return bool(
        abs(plane.normal @ up) < 0.3 and np.diff(np.percentile(along, [1, 99]))[0] > MAX_OBJECT_SIZE_M
    )
