"""Tells an object's colours from others', whatever the shading. Colours are [N, 3] signed integers."""

import cv2
import numpy as np

from kinema4d_ros.geometry.transforms import Array

_MIN_DIFFERENCE_LEVELS = 40  # of 255
_BINS_PER_AXIS = 20


class Palette:
    """Holds the hues that are common among some colours, and their neighbours. `by_hue` marks those bins."""

    def __init__(self, colors: Array) -> None:
        shares = np.bincount(hues(colors), minlength=_BINS_PER_AXIS * _BINS_PER_AXIS) / max(len(colors), 1)
        common = (shares > 0.01).reshape(_BINS_PER_AXIS, _BINS_PER_AXIS).astype(np.uint8)
        self.by_hue = cv2.dilate(common, np.ones((3, 3), np.uint8)).ravel() > 0

    def contains(self, colors: Array) -> Array:
        """Return whether each colour's hue is in the palette, [N]."""
        return np.asarray(self.by_hue[hues(colors)])


def hues(colors: Array) -> Array:
    """Return each colour's bin by its rg chromaticity, which shading leaves alone."""
    red, green, blue = colors.T + 3
    total = red + green + blue
    return np.asarray(_BINS_PER_AXIS * red // total * _BINS_PER_AXIS + _BINS_PER_AXIS * green // total)


def differ(colors: Array, others: Array) -> Array:
    """Return which pairs of colours are plainly not the same."""
    red, green, blue = (np.abs(colors - others) > _MIN_DIFFERENCE_LEVELS).T
    return np.asarray(red | green | blue)
