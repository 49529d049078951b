"""What tracking saw of each object, as the audit's measures."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kinema4d_ros.audit.measures import Readings, Sightings, worst
from kinema4d_ros.audit.objects import object_names
from kinema4d_ros.geometry import Array

_MOSTLY_HIDDEN = 0.8
_GROWN = 2.0  # times its first area, which shows that its form was a guess from a sliver
_TIPPED, _CORNER = np.radians(15), 1 / 3


class Glimpse(NamedTuple):
    """One object in one frame.

    `area` (m^2) is what was last seen of it, `misfit` (m) how far that lay from its form, and `tilt` (rad)
    how far it has tipped. `hidden` is the share of it behind something or out of view, and `gone` how long
    (s) its place has been seen empty. `changed` is the share of its pixels that are not as they first were.
    """

    area: float
    misfit: float
    tilt: float
    hidden: float
    gone: float
    changed: float


def object_readings(glimpses: Sequence[Sequence[Glimpse]], unlike: Sequence[float], times: Array) -> Readings:
    """From [K][T] glimpses, and the share of each object that starts `unlike` the camera's image."""
    area, misfit, tilt, hidden, gone, changed = np.array(glimpses).T
    shown = (hidden < _MOSTLY_HIDDEN) & (np.maximum.accumulate(area) <= _GROWN * area[0])
    # A corner of something that has tipped over fits almost any pose.
    shown &= (tilt < _TIPPED) | (area > _CORNER * area[0])
    names = object_names(len(unlike))
    measures = {
        "misplaced": worst(np.array([[unlike]]), times, names),
        "deformed": worst(((misfit - misfit[0]) * shown)[None], times, names),
        "vanished": worst(gone[None], times, names),
    }
    return Readings(measures, objects=Sightings(shown, changed))
