"""What has changed where an object starts, pixel by pixel. Unlike a pose, that needs no true form."""

import numpy as np

from kinema4d_ros.geometry.camera import Camera
from kinema4d_ros.geometry.transforms import Array, apply, inverse
from kinema4d_ros.perception.objects import LooseObject
from kinema4d_ros.prediction.tracking.colors import Palette, differ

_AROUND = 0.04  # m from its form, within which a point of its colours is its own
_FEWEST = 40  # pixels; a share of fewer says little


class Place:
    """The pixels around where an object starts, each as it was when the robot first let it be seen.

    Frames are flattened images of a `camera` at `camera_position` (base_T_optical). `others` marks the other
    objects' pixels, and `noise` (m) is how far a depth may stray. `changed` counts the pixels that it
    has left or entered by the last frame, as a share of those of it that show.
    """

    def __init__(
        self,
        item: LooseObject,
        palette: Palette,
        camera: Camera,
        camera_position: Array,
        others: Array,
        noise: float,
    ) -> None:
        self._item, self._palette, self._noise = item, palette, noise
        self._support_T_optical = item.support.support_T_base @ camera_position
        rays, centre = camera.rays.reshape(-1, 3), apply(inverse(camera_position), item.centre[None])[0]
        reach = item.radius + _AROUND
        aside = centre @ centre - (rays @ centre) ** 2 / np.einsum("ij,ij->i", rays, rays)
        self._pixels = np.flatnonzero((aside < reach**2) & ~others)
        self._rays = rays[self._pixels]
        self._depth = np.full(len(self._pixels), np.nan)
        self._color = np.zeros((len(self._pixels), 3), np.int16)
        self._own = np.zeros(len(self._pixels), dtype=bool)
        self.changed = 0.0

    @property
    def own_pixels(self) -> Array:
        """Those that showed the object when they were first seen."""
        return np.asarray(self._pixels[self._own])

    def see(self, depth: Array, color: Array) -> None:
        """Take the next frame."""
        depth, color = depth[self._pixels], color[self._pixels]
        new = np.isnan(self._depth) & np.isfinite(depth)
        self._depth[new], self._color[new] = depth[new], color[new]
        self._own[new] = self._shows_it(new, depth, color)

        farther = depth - self._depth
        unlike = np.isfinite(depth) & ((np.abs(farther) > self._noise) | differ(color, self._color))
        entered = np.zeros_like(unlike)
        entered[unlike] = self._shows_it(unlike, depth, color)
        # What comes in front of it says nothing.
        showing = self._own & (entered | (farther > -self._noise))
        self.changed = float((entered | (unlike & showing)).sum() / max((entered | showing).sum(), _FEWEST))

    def _shows_it(self, which: Array, depth: Array, color: Array) -> Array:
        points = apply(self._support_T_optical, self._rays[which] * depth[which, None])
        near = (points[:, 2] > self._noise / 2) & (self._item.form.distance(points) < _AROUND)
        return np.asarray(near & self._palette.holds(color[which]))
