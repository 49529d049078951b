"""Picks the points of the robot, of other objects and of walls that matter to one object."""

import numpy as np

from kinema4d_ros.geometry.compiled import kernel
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.geometry.vectors import add, gap, move, move_back, origin, put, row, turn
from kinema4d_ros.models.compact.setting import Setting
from kinema4d_ros.perception.forms import form_distance, form_radius, sizes_of

WITHIN = 0.03  # m
LATER, EXTRA, DISTANCE, COLUMNS = 3, 6, 9, 10
"""A row holds a point's place now and a step LATER, three EXTRA numbers, and its DISTANCE."""


@kernel
def near_robot(setting: Setting, k: int, pose: Array, step: int, found: Array, wanted: int) -> Array:
    """Rows for robot points that come near during the step; EXTRA is their normal. `found` is scratch."""
    last, surface_points = len(setting.track) - 1, setting.surface_points
    now, then = setting.track[min(2 * step, last)], setting.track[min(2 * step + 2, last)]
    sizes, count = sizes_of(setting.sizes, k), 0
    for sdf_index in range(len(setting.bounding_spheres)):
        a, b, ball = now[sdf_index], then[sdf_index], row(setting.bounding_spheres, sdf_index)
        reach = WITHIN + setting.bounding_spheres[sdf_index, 3] + gap(move(a, ball), move(b, ball))
        if form_distance(sizes, move_back(pose, move(a, ball))) > reach:
            continue
        for index in range(setting.spans[sdf_index], setting.spans[sdf_index + 1]):
            first, end = move(a, row(surface_points, index)), move(b, row(surface_points, index))
            swept = gap(first, end)
            if form_distance(sizes, move_back(pose, first)) > WITHIN + swept:
                continue
            # A point that gets there early in the step matters most.
            pieces, least, way = int(swept / 0.015) + 1, 1e9, add(end, first, -1.0)
            for piece in range(pieces + 1):
                distance = form_distance(sizes, move_back(pose, add(first, way, piece / pieces)))
                least = min(least, max(distance, 0.1 * distance) + 0.004 * piece / pieces)
            if least < WITHIN:
                put(found, count, 0, first)
                put(found, count, LATER, end)
                put(found, count, EXTRA, turn(a, row(setting.surface_normals, index)))
                found[count, DISTANCE] = least
                count += 1
    return _spread(found[:count], wanted)


@kernel
def near_others(setting: Setting, k: int, poses: Array, hinted: Array, found: Array, wanted: int) -> Array:
    """Rows for points of other objects and of walls; the first EXTRA number is 1 for a wall."""
    pose, sizes, count = poses[k], sizes_of(setting.sizes, k), 0
    reach = form_radius(sizes) + WITHIN
    for other in range(len(poses) + 1):
        fixed = other == len(poses)
        points = setting.walls if fixed else setting.points[other]
        for index in range(len(points) if other != k else 0):
            place = later = row(points, index)
            if not fixed:
                place, later = move(poses[other], place), move(hinted[other], place)
            distance = (
                form_distance(sizes, move_back(pose, place)) if gap(place, origin(pose)) < reach else 1.0
            )
            if distance < WITHIN:
                put(found, count, 0, place)
                put(found, count, LATER, later)
                put(found, count, EXTRA, (1.0 * fixed, 0.0, 0.0))
                found[count, DISTANCE] = distance
                count += 1
    return _spread(found[:count], wanted)


@kernel
def _spread(rows: Array, wanted: int) -> Array:
    """Up to `wanted` rows, nearest first, further apart the more have been taken."""
    chosen, apart = np.empty((wanted, COLUMNS)), np.full(len(rows), 1e9)
    for slot in range(wanted):
        best, best_cost = -1, 1e8
        for index in range(len(rows)):
            cost = rows[index, DISTANCE] - 0.06 * slot * min(apart[index], 0.04)
            if apart[index] > 0.002 and cost < best_cost:
                best, best_cost = index, cost
        if best < 0:
            return chosen[:slot]
        for column in range(COLUMNS):
            chosen[slot, column] = rows[best, column]
        for index in range(len(rows)):
            apart[index] = min(apart[index], gap(row(rows, index), row(rows, best)))
    return chosen
