"""Predicts where objects end with two baselines: a heuristic push, and the simulator with true shapes."""

from dataclasses import replace
from itertools import product

import numpy as np

from kinema4d_ros.geometry.transforms import Array, apply, inverse, transform, unit
from kinema4d_ros.models.compact.setting import build_setting
from kinema4d_ros.perception.scene import Scene
from kinema4d_ros.robot.spline import TrajectorySpline
from kinema4d_ros.sim.arms import load_arm
from kinema4d_ros.sim.episodes import execute, settled_world
from kinema4d_ros.sim.trials import Trial

_TABLE_HEIGHT_M = 0.75
_NORMALS = unit(np.array([way for way in product((-1.0, 0.0, 1.0), repeat=3) if any(way)]))
_IS_SIDE_NORMAL = _NORMALS[:, 2] == 0


def pushed(scene: Scene, spline: TrajectorySpline) -> Array:
    """Return final motions [K, 4, 4] in which each object slides out of the way, and drops at the edge."""
    poses = spline.sample_by_distance(scene.moving_sdfs, 0.01)[1]
    final = np.tile(np.eye(4), (len(scene.objects), 1, 1))
    for index, item in enumerate(scene.objects):
        setting = build_setting(scene, [item], poses)
        start, form = item.form.pose.copy(), item.form
        if start[2, 2] < 0.5:  # its frame must have z up
            start[:3, :3] = start[:3, [2, 0, 1]]
        pose, hull = start.copy(), (apply(inverse(start) @ form.pose, form.points) @ _NORMALS.T).max(axis=0)
        for track in setting.track:
            local = inverse(pose) @ track
            centres = (
                np.einsum("sij,sj->si", local[:, :3, :3], setting.bounding_spheres[:, :3]) + local[:, :3, 3]
            )
            for sdf_index in np.flatnonzero(
                np.linalg.norm(centres, axis=1) < setting.bounding_spheres[:, 3] + hull.max()
            ):
                surface_points = setting.surface_points[
                    setting.spans[sdf_index] : setting.spans[sdf_index + 1]
                ]
                face_distances = apply(inverse(pose) @ track[sdf_index], surface_points) @ _NORMALS.T - hull
                inside = face_distances[face_distances.max(axis=1) < 0][:, _IS_SIDE_NORMAL]
                if len(inside):
                    depths = -inside.min(axis=0)
                    pose = pose @ transform(
                        translation=-_NORMALS[_IS_SIDE_NORMAL][depths.argmin()] * depths.min()
                    )
            if item.support.edge[item.support.cells(pose[:3, 3])] < 0:
                pose[2, 3] -= _TABLE_HEIGHT_M
                break
        final[index] = item.support.base_T_support @ pose @ inverse(item.support.base_T_support @ start)
    return final


def resimulated(trial: Trial, spline: TrajectorySpline, rng: np.random.Generator, runs: int = 4) -> Array:
    """Return the mean final motion [K, 4, 4] of the true props, with friction and density resampled."""
    finals, start = [], spline.positions(np.zeros(1))[0]
    for _ in range(runs):
        loose = [
            replace(prop, friction=rng.uniform(0.25, 0.8), density=rng.uniform(150, 1000))
            for prop in trial.layout.loose
        ]
        poses = execute(settled_world(load_arm(trial.arm), [*loose, *trial.layout.fixed], start), spline)[1]
        finals.append((poses[-1] @ inverse(poses[0]))[: len(loose)])
    return np.mean(finals, axis=0)
