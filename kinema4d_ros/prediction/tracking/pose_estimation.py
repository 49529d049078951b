"""Chooses an object's pose in a new frame, from several guesses. Poses are in its support's frame."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from kinema4d_ros.geometry.transforms import Array, apply, inverse, shortest_rotation, transform, unit
from kinema4d_ros.perception.forms import NECK, RINGS, ROUND
from kinema4d_ros.perception.objects import LooseObject
from kinema4d_ros.prediction.tracking.registration import ObjectPoints, register, seen_through

FEWEST = 12
"""The pixels of an object that must show for it to have a pose."""

MAX_STRAIN = 0.3
"""The `strain` from which a form no longer fits."""

_WELL_EXPLAINED = 0.008  # m
_OFF_SURFACE = 0.008  # m
# What is added to a fit's cost, which is about 0.4 for a good one.
_PER_RADIAN, _TO_TIP = 0.15, 0.02
_TO_LEAVE, _TO_STAY_OFF = 0.1, 0.03
_SECOND_CHOICE = 0.2  # rad
_MUCH = 0.5  # of its first area
_ENOUGH = 40  # points
_INLAND, _FOOT = 0.03, 0.01  # m from its surface's edge, and over its lowest point
_CURVED = 0.007  # m by which its underside may dip out of sight
_SURFACE_NOISES = 4  # an 8-bit level is three, and a clear depth keeps one in hand
_NEARLY_ALL = 0.9
_JUTTING, _STEP_UP = 0.004, 0.025  # m


class _Fit(NamedTuple):
    """The `price` adds to its `cost` how unlikely the pose is."""

    pose: Array
    cost: float
    price: float


class PoseEstimator:
    """Follows one object, which is `seen` where it starts.

    `strain` is how much worse its last pose fitted than its first; about 1 for twice the gaps. `lead` is how
    much better it fitted than any that rests on its surface, in the same measure.
    """

    def __init__(self, item: LooseObject, seen: ObjectPoints) -> None:
        self._item, self._outline = item, item.form.points
        self._stands = _lowest(item, item.form.pose) < 0.015
        self.start, self._first_cost, self.strain, self.lead = item.form.pose, 0.0, 0.0, 0.0
        if len(seen.points) >= FEWEST:
            # Motion counts from where the form fits the first frame, so that the fit's bias cancels.
            for _ in range(2):
                self._outline = _carved_outline(item, self.start, seen)
                self.start, self._first_cost = self._fit(self.start, seen, self._stands, may_tip=False)
        self._sure, self._first_area = self.start, seen.area

    def next_pose(self, last: Array, coasted: Array, slid: Array, seen: ObjectPoints) -> Array:
        """After the `last`, from which it would have `coasted`, and the middle of its points has `slid` (m).

        Of poses that fit alike, it takes one that rests on its surface, and has turned least. A corner fits
        many, so a turn may also count from the last pose at which much of it showed.
        """
        item, support = self._item, self._item.support
        could_rest = self._stands and support.edge[support.cells(seen.points.mean(axis=0))] > 0
        was_at = _lowest(item, last)

        def attempt(guess: Array, rests: bool, may_tip: bool) -> _Fit:
            pose, cost = self._fit(guess, seen, rests, may_tip)
            turned = min(_turn(pose, last), _turn(pose, self._sure) + _SECOND_CHOICE)
            price = cost + _PER_RADIAN * turned + _TO_TIP * may_tip
            if could_rest and abs(height := _lowest(item, pose)) > _OFF_SURFACE:
                stays = abs(was_at) > 2 * _OFF_SURFACE and abs(height - was_at) < 1.5 * _OFF_SURFACE
                price += _TO_STAY_OFF if stays else _TO_LEAVE
            return _Fit(pose, cost, price)

        guesses = _guesses(item, last, coasted, slid, seen.points)
        fits = [attempt(guess, rests=False, may_tip=True) for guess in guesses]
        for shift in (0 * slid, slid, (0, 0, -_STEP_UP), (0, 0, _STEP_UP)):
            fits.append(attempt(transform(translation=shift) @ last, rests=False, may_tip=False))
        if _turn(last, self._sure) > _SECOND_CHOICE:
            for place in (last[:3, 3], seen.points.mean(axis=0)):
                for rise in (0, -_STEP_UP, _STEP_UP):
                    guess = transform(self._sure[:3, :3], (*place[:2], self._sure[2, 3] + rise))
                    fits.append(attempt(guess, rests=False, may_tip=False))
        if could_rest:
            fits += [attempt(one, rests=True, may_tip=True) for one in (_cheapest(fits).pose, *guesses[:3])]
        if could_rest and not _rests(item, _cheapest(fits).pose):
            # Leaving the surface fails the audit, so look hard for another explanation first.
            guesses = _resting_guesses(item, self.start, seen.points)
            wide = sorted((attempt(one, rests=True, may_tip=False) for one in guesses), key=_price)
            fits += wide + [attempt(fit.pose, rests=True, may_tip=True) for fit in wide[:3]]
        best = _cheapest(fits)
        resting = [fit.price for fit in fits if could_rest and _rests(item, fit.pose)]
        self.lead = min(resting, default=np.inf) - best.price
        self.strain = best.cost - self._first_cost
        if seen.area > _MUCH * self._first_area and self.strain < MAX_STRAIN:
            self._sure = best.pose
        return best.pose

    def motion_to(self, pose: Array) -> Array:
        """From its start. A round form that stood upright does not show its spin, so that is left out."""
        form, rotation = self._item.form, pose[:3, :3] @ self.start[:3, :3].T
        if form.sizes[ROUND] and form.pose[2, 2] > 0.5:
            rotation = shortest_rotation(self.start[:3, 2], pose[:3, 2])
        return transform(rotation, pose[:3, 3] - rotation @ self.start[:3, 3])

    def _fit(self, guess: Array, seen: ObjectPoints, rests: bool, may_tip: bool) -> tuple[Array, float]:
        form = self._item.form
        guess = transform(translation=(0, 0, -float(rests) * _lowest(self._item, guess))) @ guess
        return register(form.sizes[None], form.points, self._outline, guess, seen, rests, may_tip)


def _turn(pose: Array, other: Array) -> float:
    return float(np.arccos(np.clip((np.sum(pose[:3, :3] * other[:3, :3]) - 1) / 2, -1, 1)))


def _cheapest(fits: list[_Fit]) -> _Fit:
    return min(fits, key=_price)


def _price(fit: _Fit) -> float:
    return fit.price


def _rests(item: LooseObject, pose: Array) -> bool:
    return abs(_lowest(item, pose)) <= _OFF_SURFACE


def _carved_outline(item: LooseObject, pose: Array, seen: ObjectPoints) -> Array:
    """Points [P, 3] all round its form, in that frame, less those that the camera sees through at `pose`."""
    rings = item.form.points.reshape(RINGS, -1, 3)
    between = (rings + np.roll(rings, 1, axis=1)) / 2
    if item.form.sizes[ROUND]:
        between[..., :2] /= np.cos(np.pi / rings.shape[1])
    body = rings[: RINGS - bool(item.form.sizes[NECK])]
    points = np.concatenate([rings, between, (body[1:] + body[:-1]) / 2]).reshape(-1, 3)
    jutting = seen_through(seen, apply(pose, points))
    return np.asarray(points[jutting <= max(_JUTTING, jutting.min())])


def _lowest(item: LooseObject, pose: Array) -> float:
    return float(apply(pose, item.form.points)[:, 2].min())


def misfit(item: LooseObject, pose: Array, points: Array) -> float:
    """How far (m) the worst quarter of the points lie from its form, at that pose."""
    return float(np.percentile(_gaps(item, pose, points), 75)) if len(points) else 0.0


def height_aloft(item: LooseObject, seen: ObjectPoints) -> float:
    """The height (m) of its underside, if the camera sees clear air under all its lowest points; else 0.

    Unlike a pose, that needs no true form.
    """
    points, support = seen.points, item.support
    if len(points) <= _ENOUGH or support.edge[support.cells(points.mean(axis=0))] <= _INLAND:
        return 0.0
    lowest = float(np.percentile(points[:, 2], 2))
    foot = points[points[:, 2] < lowest + _FOOT]
    # An overhang has air under it too, so the surface there must show. It cannot be seen through.
    lenient = seen._replace(clear=seen.clear + _SURFACE_NOISES * seen.noise)
    surface_shows = (seen_through(lenient, foot * (1, 1, 0)) > 0).mean() >= _NEARLY_ALL
    is_clear = surface_shows and seen_through(seen, foot * (1, 1, 0.5)).all()
    return max(lowest - _CURVED, 0.0) if is_clear else 0.0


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


def _resting_guesses(item: LooseObject, start: Array, points: Array) -> list[Array]:
    """As it first stood, turned, and on its side, each all round the points: they may be any part of it."""
    level = unit(start[:3, np.abs(start[2, :3]).argmin()] * (1, 1, 0))
    ways = np.array([level, -level, np.cross((0, 0, 1), level), np.cross(level, (0, 0, 1))])
    turns = np.vstack([np.outer((0, 0.5, 1, np.pi / 2, -1, -0.5), (0, 0, 1)), ways * np.pi / 2])
    places = points.mean(axis=0) + 0.5 * item.radius * ways
    rotations = Rotation.from_rotvec(turns).as_matrix() @ start[:3, :3]
    return [transform(rotation, place) for rotation in rotations for place in places]
