"""Moves a form on to points that were seen of it."""

import numpy as np

from kinema4d_ros.compiled import kernel
from kinema4d_ros.geometry import Array
from kinema4d_ros.scene.forms import form_distance, form_normal, form_radius, sizes_of
from kinema4d_ros.vectors import add, cross, move_back, origin, put, rotate, row, scaled, turn

_HOLD = 0.003  # keeps it still in directions that the points do not fix


@kernel
def register(table: Array, guess: Array, points: Array, noise: float) -> tuple[Array, float]:
    """The pose near `guess` at which the form with sizes `table` [1, 8] fits points [N, 3] best.

    Also the cost: the mean Cauchy loss, for points with that much `noise` (m).
    """
    sizes, pose = sizes_of(table, 0), guess.copy()
    radius, slopes, gaps, cost = form_radius(sizes), np.empty((len(points), 6)), np.empty(len(points)), 0.0
    for attempt in range(16):
        width = noise + 0.02 * 0.6**attempt  # a wide loss first, to draw a far guess in
        for index in range(len(points)):
            local = move_back(pose, row(points, index))
            gaps[index] = form_distance(sizes, local)
            normal = turn(pose, form_normal(sizes, local, gaps[index]))
            arm = scaled(add(row(points, index), origin(pose), -1.0), 1 / radius)
            put(slopes, index, 0, normal)
            put(slopes, index, 3, cross(arm, normal))
        cost = np.log1p((gaps / noise) ** 2).mean()
        weighted = slopes.T / (1 + (gaps / width) ** 2) / len(points)
        step = np.linalg.solve(weighted @ slopes + _HOLD * np.eye(6), weighted @ gaps)
        rotate(pose, (step[3] / radius, step[4] / radius, step[5] / radius))
        pose[:3, 3] += step[:3]
    return pose, cost
