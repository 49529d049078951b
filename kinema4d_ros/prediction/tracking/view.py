"""Resamples the scene to a model's own grid, and finds where it occludes or touches the robot."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import ConvexHull

from kinema4d_ros.geometry.camera import Camera
from kinema4d_ros.geometry.cropping import centre_crop, crop_and_resize
from kinema4d_ros.geometry.mesh import Mesh
from kinema4d_ros.geometry.render import Pointmap
from kinema4d_ros.geometry.transforms import Array, apply, inverse
from kinema4d_ros.perception.objects import LooseObject
from kinema4d_ros.perception.scene import FIXED, Scene

_OCCLUSION_MARGIN_M = 0.01  # the scene must be this much nearer to occlude the robot
_CONTACT_GAP_M = 0.005


@dataclass(frozen=True, eq=False)
class View:
    """Holds images on the grid of `camera`: `color`, `depth` (m) without the robot, and `instance_id`."""

    camera: Camera
    color: Array
    depth: Array
    instance_id: Array

    @classmethod
    def of(cls, scene: Scene, rows: int, columns: int) -> "View":
        """Return the middle of the observation, cropped to those proportions and scaled."""
        observation = scene.observation
        depth = np.where(scene.is_scene, observation.depth, np.nan)
        return cls(
            camera=cropped_camera(observation.camera, rows, columns),
            color=crop_and_resize(observation.color, rows, columns, smooth=True),
            depth=crop_and_resize(depth, rows, columns, smooth=False),
            instance_id=crop_and_resize(scene.instance_id, rows, columns, smooth=False),
        )

    @property
    def points(self) -> Array:
        """Return the points [H, W, 3] in the optical frame, NaN where there is no depth."""
        return np.asarray(self.camera.rays * self.depth[..., None])

    def unoccluded_mask(self, robot: Pointmap, moved: Sequence[int]) -> Array:
        """Return the mask of the robot's unoccluded pixels. Objects that have `moved` occlude nothing."""
        occluded = self.depth < robot.depth - _OCCLUSION_MARGIN_M
        return np.asarray(
            robot.mask & ~(occluded & ((self.instance_id == FIXED) | ~np.isin(self.instance_id, moved)))
        )


def cropped_camera(camera: Camera, rows: int, columns: int) -> Camera:
    """Return the camera of the images that `crop_and_resize` makes."""
    row_span, column_span = centre_crop(camera.shape, rows, columns)
    scale_x = columns / (column_span.stop - column_span.start)
    scale_y = rows / (row_span.stop - row_span.start)
    fx, fy, cx, cy = camera.intrinsics.tolist()
    centre = (cx - column_span.start + 0.5) * scale_x - 0.5, (cy - row_span.start + 0.5) * scale_y - 0.5
    return Camera(columns, rows, fx * scale_x, fy * scale_y, *centre)


def robot_mesh(scene: Scene) -> Mesh:
    """Return the URDF's meshes, and in grey the tools that it lacks."""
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


def first_touch(scene: Scene, item: LooseObject, base_T_link: Array, within: float = _CONTACT_GAP_M) -> int:
    """Return the index of the first link poses [T, L, 4, 4] `within` (m) of the unmoved object, or T."""
    first, reach = len(base_T_link), item.radius
    for sdf in scene.moving_sdfs:
        poses = base_T_link[:first, sdf.link]
        near = np.flatnonzero(sdf.distance(apply(inverse(poses), item.centre[None])[:, 0]) < reach + within)
        gaps = item.distance(apply(poses[near], sdf.surface_points).reshape(-1, 3)).reshape(
            len(near), len(sdf.surface_points)
        )
        first = int(near[gaps.min(axis=1) < within].min(initial=first))
    return first
