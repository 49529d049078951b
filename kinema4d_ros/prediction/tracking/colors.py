"""Tells an object's colours from others', whatever the shading. Colours are [N, 3] signed integers."""

import cv2
import numpy as np

from kinema4d_ros.geometry.transforms import Array

_OTHER_COLOR = 40  # levels of 255
_BINS = 20


class Palette:
    """The hues that are common among some colours, and their neighbours. `by_hue` marks those bins."""

    def __init__(self, colors: Array) -> None:
        shares = np.bincount(hues(colors), minlength=_BINS * _BINS) / max(len(colors), 1)
        common = (shares > 0.01).reshape(_BINS, _BINS).astype(np.uint8)
        self.by_hue = cv2.dilate(common, np.ones((3, 3), np.uint8)).ravel() > 0

    def holds(self, colors: Array) -> Array:
        """[N] booleans."""
        return np.asarray(self.by_hue[hues(colors)])


def hues(colors: Array) -> Array:
    """A bin per colour, by its shares of red and green, which shading leaves alone."""
    red, green, blue = colors.T + 3
    total = red + green + blue
    return np.asarray(_BINS * red // total * _BINS + _BINS * green // total)


def differ(colors: Array, others: Array) -> Array:
    """Which are plainly not the same, pair by pair."""
    red, green, blue = (np.abs(colors - others) > _OTHER_COLOR).T
    return np.asarray(red | green | blue)
