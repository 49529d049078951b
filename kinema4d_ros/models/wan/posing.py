"""Chooses an object's pose in a new frame, from several guesses. Poses are in its support's frame."""

import numpy as np
from scipy.spatial.transform import Rotation

from kinema4d_ros.geometry import Array, apply, inverse, transform, unit
from kinema4d_ros.models.wan.registration import Sighting, register, seen_through
from kinema4d_ros.scene.forms import NECK, RINGS, ROUND
from kinema4d_ros.scene.objects import LooseObject

FEWEST = 12
"""The pixels of an object that must show for it to have a pose."""

_WELL_EXPLAINED = 0.008  # m
_OFF_SURFACE = 0.008  # m
# What is added to a fit's cost, which is about 0.4 for a good one.
_PER_RADIAN, _TO_TIP = 0.15, 0.02
_TO_LEAVE, _TO_STAY_OFF = 0.1, 0.03
_JUTTING = 0.004  # m


def carved_outline(item: LooseObject, pose: Array, seen: Sighting) -> Array:
    """Points [P, 3] all round its form, in that frame, less those that the camera sees through at `pose`."""
    rings = item.form.points.reshape(RINGS, -1, 3)
    between = (rings + np.roll(rings, 1, axis=1)) / 2
    if item.form.sizes[ROUND]:
        between[..., :2] /= np.cos(np.pi / rings.shape[1])
    rings = np.concatenate([rings, between], axis=1)
    # Its ends show best how high it is.
    body = rings[: RINGS - bool(item.form.sizes[NECK])]
    points = np.concatenate([rings, (body[1:] + body[:-1])[:, ::2].repeat(2, axis=1) / 2]).reshape(-1, 3)
    points = np.unique(points, axis=0)
    return np.concatenate([points[seen_through(seen, apply(pose, points)) < _JUTTING], points[:1]])


class Poser:
    """Follows one object, which is `seen` where it starts."""

    def __init__(self, item: LooseObject, seen: Sighting) -> None:
        self._item, self._outline = item, item.form.points
        self._stands = _lowest(item, item.form.pose) < 0.015
        self.start = item.form.pose
        if len(seen.points) >= FEWEST:
            self._outline = carved_outline(item, self.start, seen)
            # Motion counts from where the form fits the first frame, so that the fit's bias cancels.
            self.start = self._fit(self.start, seen, 0.0 if self._stands else np.nan, False)[0]
            self._outline = carved_outline(item, self.start, seen)

    def next_pose(self, last: Array, coasted: Array, slid: Array, seen: Sighting) -> Array:
        """After the `last`, from which it would have `coasted`, and the middle of its points has `slid` (m).

        Of poses that fit alike, it takes one that rests on its surface, and has turned least.
        """
        item, support = self._item, self._item.support
        could_rest = self._stands and support.edge[support.cells(seen.points.mean(axis=0))] > 0
        was_off, fits = abs(_lowest(item, last)) > 2 * _OFF_SURFACE, []

        def attempt(guess: Array, level: float, may_tip: bool) -> None:
            if not np.isnan(level):
                guess = transform(translation=(0, 0, level - _lowest(item, guess))) @ guess
            pose, cost = self._fit(guess, seen, level, may_tip)
            cost += _PER_RADIAN * np.arccos(np.clip((np.sum(pose[:3, :3] * last[:3, :3]) - 1) / 2, -1, 1))
            if could_rest and abs(_lowest(item, pose)) > _OFF_SURFACE:
                stays = was_off and abs(_lowest(item, pose) - _lowest(item, last)) < 1.5 * _OFF_SURFACE
                cost += _TO_STAY_OFF if stays else _TO_LEAVE
            fits.append((cost + _TO_TIP * may_tip, len(fits), pose))

        guesses = _guesses(item, last, coasted, slid, seen.points)
        for guess in guesses:
            attempt(guess, np.nan, True)
        for guess in (last, transform(translation=slid) @ last, *(transform(translation=(0, 0, up)) @ last for up in (-0.025, 0.025))):
            attempt(guess, np.nan, False)
        if could_rest:
            for guess in (min(fits)[2], *guesses[:3]):
                attempt(guess, 0.0, True)
        return min(fits)[2]

    def _fit(self, guess: Array, seen: Sighting, level: float, may_tip: bool) -> tuple[Array, float]:
        form = self._item.form
        return register(form.sizes[None], form.points, self._outline, guess, seen, level, may_tip)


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
