"""One supporting surface with its objects and the robot's points, as arrays for compiled code."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kinema4d_ros.geometry.compiled import kernel
from kinema4d_ros.geometry.transforms import Array, apply, unit, voxel_downsample
from kinema4d_ros.geometry.vectors import Vector
from kinema4d_ros.perception.edges import straightened_edge
from kinema4d_ros.perception.forms import HALF_X, HALF_Y, TOP
from kinema4d_ros.perception.objects import LooseObject
from kinema4d_ros.perception.scene import FIXED, Scene
from kinema4d_ros.perception.supports import Support

STEP = 0.1  # s, whatever the plan's length
FALLING_BELOW = -0.04  # m; once an object's centre is this far under the surface, it is falling
_TABLE_HEIGHT = 0.75  # m, where no lower surface is in view
HOLLOW = 0
"""The column of `traits` that says whether an object is open at the top."""


class Setting(NamedTuple):
    """Metres throughout. An object's own frame is that of its form.

    K objects: `start` [K, 4, 4] (support_T_object), `sizes` [K, 8] and `points` [K, P, 3] of their
    forms, and `traits` [K, 8], which say how well those are known.
    The surface: its `edge` grid with its `cell`, the `drop` beyond it, and its fixed `walls` [W, 3].
    The robot: `surface_points` and `surface_normals` [N, 3], of which link SDF s owns
    `spans[s]:spans[s + 1]`, and likewise the vertices of its `hulls`. It fits in `bounding_spheres[s]`
    (centre, radius), and `track` [2 steps + 1, S, 4, 4] poses it every half STEP.
    """

    start: Array
    sizes: Array
    points: Array
    traits: Array
    edge: Array
    cell: float
    drop: float
    walls: Array
    surface_points: Array
    surface_normals: Array
    spans: Array
    hulls: Array
    hull_spans: Array
    bounding_spheres: Array
    track: Array


def half_step_times(duration: float) -> Array:
    """The times (s) at which `build_setting` wants the link poses, to cover `duration`."""
    return np.arange(2 * int(np.ceil(duration / STEP - 1e-6)) + 1) * STEP / 2


def build_setting(scene: Scene, objects: Sequence[LooseObject], base_T_link: Array) -> Setting:
    """For objects on one support, and link poses [T, L, 4, 4] at `half_step_times`."""
    support, sdfs = objects[0].support, scene.moving_sdfs
    camera_position = (support.support_T_base @ scene.observation.base_T_optical)[:3, 3]
    start = np.array([item.form.pose for item in objects])
    fixed = scene.is_scene[::2, ::2] & (scene.instance_id[::2, ::2] == FIXED)
    walls = apply(support.support_T_base, scene.points[::2, ::2][fixed])
    walls = walls[(walls[:, 2] > 0.025) & (walls[:, 2] < 0.2)]
    walls = walls[voxel_downsample(walls, 0.02)]
    walls = walls[(np.linalg.norm(walls[:, None] - start[:, :3, 3], axis=2) < 0.5).any(axis=1)]
    for item in objects:  # stray readings of an object must not pin it
        walls = walls[item.form.distance(walls) > 0.004]
    return Setting(
        start,
        np.array([item.form.sizes for item in objects]),
        np.array([item.form.points for item in objects]),
        np.array([_traits(item, camera_position) for item in objects]),
        *(straightened_edge(scene, support), support.cell, _drop(scene, support), walls),
        np.concatenate([sdf.surface_points for sdf in sdfs]),
        np.concatenate([sdf.normals for sdf in sdfs]),
        np.cumsum([0] + [len(sdf.surface_points) for sdf in sdfs]),
        np.concatenate([sdf.hull for sdf in sdfs]),
        np.cumsum([0] + [len(sdf.hull) for sdf in sdfs]),
        np.array([sdf.bounding_sphere for sdf in sdfs]),
        np.ascontiguousarray(support.support_T_base @ base_T_link[:, [sdf.link for sdf in sdfs]]),
    )


def _drop(scene: Scene, support: Support) -> float:
    """The distance (m) down to the lowest surface in view."""
    below = [-float(support.plane.height(other.plane.samples).mean()) for other in scene.supports]
    return max(below) if max(below) > -2 * FALLING_BELOW else _TABLE_HEIGHT


def _traits(item: LooseObject, camera_position: Array) -> Array:
    """Hollow; misfit; roundness; how much of it was seen; how far it sticks out; the way to the camera."""
    form, sizes = item.form, item.form.sizes
    half_area = 4 * sizes[HALF_X] * sizes[HALF_Y] + 8 * sizes[TOP] * (sizes[HALF_X] + sizes[HALF_Y])
    return np.array(
        [
            *(item.is_hollow, np.log(form.misfit / 0.001), np.tanh(form.roundness)),
            np.log(len(item.seen) * 0.004**2 / half_area),
            np.percentile(form.distance(item.seen), 99) / 0.02,
            *unit(camera_position - form.pose[:3, 3]) @ form.pose[:3, :3],
        ]
    )


@kernel
def edge_distance(grid: Array, cell: float, place: Vector) -> float:
    """Signed distance (m) to the support's edge, interpolated."""
    u = min(max(place[0] / cell, 0.0), grid.shape[0] - 1.001)
    v = min(max(place[1] / cell, 0.0), grid.shape[1] - 1.001)
    i, j = int(u), int(v)
    near = grid[i, j] + (v - j) * (grid[i, j + 1] - grid[i, j])
    far = grid[i + 1, j] + (v - j) * (grid[i + 1, j + 1] - grid[i + 1, j])
    return float(near + (u - i) * (far - near))


@kernel
def edge_slope(grid: Array, cell: float, place: Vector) -> Vector:
    """The way inwards from the support's edge; zero far from it."""
    x, y, z = place
    along_x = edge_distance(grid, cell, (x + 0.02, y, z)) - edge_distance(grid, cell, (x - 0.02, y, z))
    along_y = edge_distance(grid, cell, (x, y + 0.02, z)) - edge_distance(grid, cell, (x, y - 0.02, z))
    return along_x / 0.04, along_y / 0.04, 0.0
