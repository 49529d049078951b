"""What tracking saw of each object, as the audit's measures."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.prediction.measures import FrameMeasures, ObjectVisibility, object_names, worst
from kinema4d_ros.prediction.tracking.pose_estimation import MAX_STRAIN

_MOSTLY_HIDDEN, _ALL_BUT_HIDDEN = 0.8, 0.9
_GROWN = 1.6  # times its first area; if its form then fits badly, that was a guess from a sliver
_TIPPED, _CORNER = np.radians(25), 1 / 3
_PARTLY_HIDDEN, _MOST = 0.1, 0.6  # of its outline, and of its first area
_CLEAR_LEAD = 0.3


class TrackSample(NamedTuple):
    """One object in one frame.

    `area` (m^2) is what was last seen of it, `misfit` (m) how far that lay from its form, and `tilt` (rad)
    how far it has tipped. `hidden` is the share of it behind something or out of view, and `gone` how long
    (s) its place has been seen empty. `changed` is the share of its pixels that are not as they first were.
    `strain` and `lead` are as a Poser gives them, and `aloft` (m) as `height_aloft` does.
    """

    area: float
    misfit: float
    tilt: float
    hidden: float
    gone: float
    changed: float
    strain: float
    lead: float
    aloft: float = 0.0


def object_measures(
    glimpses: Sequence[Sequence[TrackSample]], unlike: Sequence[float], fragments: Array, times: Array
) -> FrameMeasures:
    """From [K][T] glimpses, the share of each object that starts `unlike` the camera's image, and which
    objects are `fragments`."""
    area, misfit, tilt, hidden, gone, changed, strain, lead, aloft = np.array(glimpses).T
    upright, fits = tilt < _TIPPED, strain < MAX_STRAIN
    shown = hidden < np.where(upright & fits, _ALL_BUT_HIDDEN, _MOSTLY_HIDDEN)
    shown &= fits | (np.maximum.accumulate(area) <= _GROWN * area[0])
    # A corner of something that has tipped over fits almost any pose.
    shown &= upright | ((area > _CORNER * area[0]) & ~fragments)
    # The part of a form that was only guessed may dip into the surface, or fall short of it.
    partly_seen, whole = hidden[0] >= _PARTLY_HIDDEN, upright & fits & (area > _MOST * area[0]) & ~fragments
    seen = ObjectVisibility(
        shown,
        may_be_sunk=whole | (lead > _CLEAR_LEAD),
        may_be_afloat=fits | ~partly_seen,
        changed=changed,
        aloft=aloft,
        partly_seen=partly_seen | fragments,
    )
    names = object_names(len(unlike))
    measures = {
        "misplaced": worst(np.array([[unlike]]), times, names),
        "deformed": worst(((misfit - misfit[0]) * shown)[None], times, names),
        "vanished": worst(gone[None], times, names),
    }
    return FrameMeasures(measures, objects=seen)
