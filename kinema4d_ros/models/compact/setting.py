"""One supporting surface with its objects and the robot's points, as arrays for compiled code."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from kinema4d_ros.geometry import Array, apply, farthest_points, thin, transform, unit
from kinema4d_ros.scene.objects import LooseObject
from kinema4d_ros.scene.perception import FIXED, Scene

STEP = 0.1  # s, whatever the plan's length
SURFACE_POINTS, FOOT_POINTS = 24, 8
HULL_NORMALS = unit(np.array([n for n in itertools.product((-1.0, 0.0, 1.0), repeat=3) if any(n)]))


class Setting(NamedTuple):
    """Metres throughout. An object's own frame has its centre as origin and starts with z up.

    K objects: `start` [K, 4, 4] (support_T_object), `hull` [K, 26] (offsets along HULL_NORMALS),
    `points` [K, 32, 3] (surface, then foot) and `to_camera` [K, 3] (a direction), in their frames.
    The surface: its `edge` grid with its `cell`, and `walls` [W, 3], the fixed points on it.
    The robot: `skin` and `skin_normals` [N, 3], of which solid s owns `spans[s]:spans[s + 1]` and
    fits in `balls[s]` (centre, radius); `track` [2 steps + 1, S, 4, 4] poses them every half STEP.
    """

    start: Array
    hull: Array
    points: Array
    to_camera: Array
    edge: Array
    cell: float
    walls: Array
    skin: Array
    skin_normals: Array
    spans: Array
    balls: Array
    track: Array


def half_step_times(duration: float) -> Array:
    """The times (s) at which `build_setting` wants the link poses, to cover `duration`."""
    return np.arange(2 * int(np.ceil(duration / STEP - 1e-6)) + 1) * STEP / 2


def build_setting(scene: Scene, objects: Sequence[LooseObject], base_T_link: Array) -> Setting:
    """For objects on one support, and link poses [T, L, 4, 4] at `half_step_times`."""
    support, solids = objects[0].support, scene.moving_solids
    eye = (support.support_T_base @ scene.observation.base_T_optical)[:3, 3]
    start, hull, points, view = map(np.array, zip(*(_body(item, eye) for item in objects), strict=True))
    fixed = scene.is_scene[::2, ::2] & (scene.owner[::2, ::2] == FIXED)
    walls = apply(support.support_T_base, scene.points[::2, ::2][fixed])
    walls = walls[(walls[:, 2] > 0.025) & (walls[:, 2] < 0.2)]
    walls = walls[thin(walls, 0.025)]
    walls = walls[(np.linalg.norm(walls[:, None] - start[:, :3, 3], axis=2) < 0.5).any(axis=1)]
    return Setting(
        *(start, hull, points, view, support.edge, support.cell, walls),
        np.concatenate([solid.points for solid in solids]),
        np.concatenate([solid.normals for solid in solids]),
        np.cumsum([0] + [len(solid.points) for solid in solids]),
        np.array([solid.ball for solid in solids]),
        np.ascontiguousarray(support.support_T_base @ base_T_link[:, [solid.link for solid in solids]]),
    )


def _body(item: LooseObject, eye: Array) -> tuple[Array, Array, Array, Array]:
    completed = item.completed()
    (x, y), _, degrees = cv2.minAreaRect(item.seen[:, :2].astype(np.float32))
    height = np.percentile(item.seen[:, 2], 99)
    pose = transform(Rotation.from_euler("z", degrees, degrees=True).as_matrix(), (x, y, height / 2))
    local = (completed - pose[:3, 3]) @ pose[:3, :3]
    surface, dropped = np.split(local, 2)
    hull = np.percentile(local @ HULL_NORMALS.T, 99.5, axis=0)
    # The foot is the outline of the lowest third, which tells a bowl from a box.
    low = dropped[surface[:, 2] <= max(-height / 6, np.percentile(surface[:, 2], 15))]
    angles = np.arange(FOOT_POINTS) * 2 * np.pi / FOOT_POINTS
    foot = low[(low[:, :2] @ [np.cos(angles), np.sin(angles)]).argmax(axis=0)]
    surface = surface[:: len(surface) // 600 + 1]
    points = np.concatenate([surface[farthest_points(surface, SURFACE_POINTS)], foot])
    return pose, hull, points, unit(eye - pose[:3, 3]) @ pose[:3, :3]
