"""The scene on the model's own grid, and the robot drawn on it as the model expects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import ConvexHull

from kinema4d_ros.geometry.camera import Camera
from kinema4d_ros.geometry.cropping import centre_crop, covering
from kinema4d_ros.geometry.mesh import Mesh
from kinema4d_ros.geometry.render import Pointmap
from kinema4d_ros.geometry.transforms import Array, apply, inverse
from kinema4d_ros.perception.objects import LooseObject
from kinema4d_ros.perception.scene import FIXED, Scene

_IN_FRONT = 0.01  # m by which the scene must be nearer, to hide the robot
_TOUCHED = 0.005  # m


@dataclass(frozen=True, eq=False)
class View:
    """Images on the grid of `camera`: `color`, the `depth` (m) of all but the robot, and the `instance_id`."""

    camera: Camera
    color: Array
    depth: Array
    instance_id: Array

    @classmethod
    def of(cls, scene: Scene, rows: int, columns: int) -> "View":
        """The middle of the observation, cropped to those proportions and scaled."""
        seen = scene.observation
        depth = np.where(scene.is_scene, seen.depth, np.nan)
        return cls(
            cropped_camera(seen.camera, rows, columns),
            covering(seen.color, rows, columns, True),
            *(covering(image, rows, columns, False) for image in (depth, scene.instance_id)),
        )

    @property
    def points(self) -> Array:
        """[H, W, 3] in the optical frame, NaN where there is no depth."""
        return np.asarray(self.camera.rays * self.depth[..., None])

    def unhidden(self, robot: Pointmap, moved: Sequence[int]) -> Array:
        """The robot's pixels with nothing in front. The objects that have `moved` hide nothing."""
        hidden = self.depth < robot.depth - _IN_FRONT
        return np.asarray(
            robot.mask & ~(hidden & ((self.instance_id == FIXED) | ~np.isin(self.instance_id, moved)))
        )


def cropped_camera(camera: Camera, rows: int, columns: int) -> Camera:
    """The grid of the images that `covering` makes."""
    down, across = centre_crop(camera.shape, rows, columns)
    x, y = columns / (across.stop - across.start), rows / (down.stop - down.start)
    fx, fy, cx, cy = camera.intrinsics.tolist()
    centre = (cx - across.start + 0.5) * x - 0.5, (cy - down.start + 0.5) * y - 0.5
    return Camera(columns, rows, fx * x, fy * y, *centre)


def robot_mesh(scene: Scene) -> Mesh:
    """The URDF's meshes, and in grey the tools that it lacks."""
    tools = [
        Mesh.of(
            tool.sdf.hull,
            ConvexHull(tool.sdf.hull, qhull_options="QJ").simplices,
            np.full(3, 128),
            tool.sdf.link,
        )
        for tool in scene.tools
    ]
    return Mesh.join([scene.robot.mesh, *tools])


def first_touch(scene: Scene, item: LooseObject, base_T_link: Array, within: float = _TOUCHED) -> int:
    """The first of the poses [T, L, 4, 4] that is `within` (m) of the object as it stands; T if none."""
    first, reach = len(base_T_link), item.radius
    for sdf in scene.moving_sdfs:
        poses = base_T_link[:first, sdf.link]
        near = np.flatnonzero(sdf.distance(apply(inverse(poses), item.centre[None])[:, 0]) < reach + within)
        gaps = item.distance(apply(poses[near], sdf.surface_points).reshape(-1, 3)).reshape(
            len(near), len(sdf.surface_points)
        )
        first = int(near[gaps.min(axis=1) < within].min(initial=first))
    return first
