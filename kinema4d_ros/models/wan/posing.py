"""Chooses an object's pose in a new frame, from several guesses. Poses are in its support's frame."""

import numpy as np
from scipy.spatial.transform import Rotation

from kinema4d_ros.geometry import Array, apply, inverse, transform, unit
from kinema4d_ros.models.wan.registration import Sighting, register
from kinema4d_ros.scene.camera import Camera
from kinema4d_ros.scene.objects import LooseObject

_WELL_EXPLAINED = 0.008  # m
_LIKELY_RESTS, _MUST_REST = 0.02, 1.0
_OFF_SURFACE = 0.008  # m
_BENEFIT_OF_DOUBT = 0.1  # of a fit's cost, which is about 0.3 for a good one


def sighting(
    item: LooseObject, points: Array, noise: float, depth: Array, camera: Camera, eye: Array
) -> Sighting:
    """Its `points` [N, 3], in the flattened `depth` of a camera at `eye` (base_T_optical)."""
    support = item.support
    is_lowest = _lowest(item, item.form.pose) < 0.015
    rests = bool(is_lowest and support.edge[support.cells(points.mean(axis=0))] > 0)
    image, pose = depth.reshape(camera.shape), support.support_T_base @ eye
    return Sighting(points, noise, image, camera.lens, pose, _LIKELY_RESTS * rests, not item.is_hollow)


def fitted_pose(item: LooseObject, guess: Array, seen: Sighting) -> tuple[Array, float]:
    """The best pose near one guess, and its cost."""
    return register(item.form.sizes[None], item.form.points, guess, seen)


def next_pose(
    item: LooseObject, last: Array, velocity: Array, span: float, slid: Array, seen: Sighting
) -> Array:
    """`span` (s) after the `last`, since which the middle of its points has `slid` (m).

    Of poses that fit alike, it takes one that rests on its surface, and has turned least.
    """
    guesses = _guesses(item, last, velocity * span, slid, seen.points)
    pose, cost = _best(item, last, guesses, seen)
    if seen.resting and abs(_lowest(item, pose)) > _OFF_SURFACE:
        put_down = [transform(translation=(0, 0, -_lowest(item, one))) @ one for one in (pose, *guesses[:3])]
        resting, resting_cost = _best(item, last, put_down, seen._replace(resting=_MUST_REST))
        if resting_cost < cost + _BENEFIT_OF_DOUBT:
            return resting
    return pose


def _best(item: LooseObject, last: Array, guesses: list[Array], seen: Sighting) -> tuple[Array, float]:
    support, fits = item.support, []
    for guess in guesses:
        pose, cost = fitted_pose(item, guess, seen)
        corners = apply(pose, item.form.points)
        sunk = -corners[support.edge[support.cells(corners)] > 0.01, 2].min(initial=0)
        turned = Rotation.from_matrix(pose[:3, :3] @ last[:3, :3].T).magnitude()
        fits.append(
            (pose, cost + 0.08 * turned + min(20 * max(sunk - 2 * seen.noise, 0), _BENEFIT_OF_DOUBT / 2))
        )
    return min(fits, key=lambda fit: fit[1])


def _lowest(item: LooseObject, pose: Array) -> float:
    return float(apply(pose, item.form.points)[:, 2].min())


def misfit(item: LooseObject, pose: Array, points: Array) -> float:
    """How far (m) the worst quarter of the points lie from its form, at that pose."""
    return float(np.percentile(_gaps(item, pose, points), 75)) if len(points) else 0.0


def _gaps(item: LooseObject, pose: Array, points: Array) -> Array:
    return np.abs(item.form.distance(apply(item.form.pose @ inverse(pose), points)))


def _guesses(item: LooseObject, last: Array, coasted: Array, slid: Array, points: Array) -> list[Array]:
    """As it was; moved on; moved as its points have; level with their top; and moved to them, or tipped."""
    guesses = [last, transform(translation=coasted) @ last, transform(translation=slid) @ last]
    higher = points[:, 2].max() - apply(last, item.form.points)[:, 2].max()
    if abs(higher) > 2 * _WELL_EXPLAINED:
        guesses.append(transform(translation=(0, 0, higher)) @ last)
    if _gaps(item, guesses[1], points).mean() > _WELL_EXPLAINED:
        for way in (points.mean(axis=0) - last[:3, 3], coasted):
            for angle in (0.0, 0.6, 1.2):
                tip = Rotation.from_rotvec(angle * unit(np.cross((0, 0, 1), way))).as_matrix()
                guesses.append(transform(tip @ last[:3, :3], points.mean(axis=0)))
    return guesses
