"""Holds the points of a mechanism over time, from any model."""

from dataclasses import dataclass, replace

import numpy as np

from kinema4d_ros.audit.mechanisms.derivatives import MIN_SAMPLES
from kinema4d_ros.core.errors import InputError
from kinema4d_ros.geometry.transforms import Array


@dataclass(frozen=True, eq=False)
class Tracks:
    """Holds `points` [T, N, 3] (m, base frame) at `times` [T] (s).

    They sit at `local_points` [N, 3] on `links`. `effort` [T, J] (N m or N) was applied at `joint_names`, and
    `reference` [T, N, 3] is the true motion.
    """

    times: Array
    points: Array
    links: tuple[str, ...]
    local_points: Array
    effort: Array | None = None
    joint_names: tuple[str, ...] = ()
    reference: Array | None = None

    def __post_init__(self) -> None:
        count, size = self.times.size, len(self.links)
        for name, shape in (
            ("times", (count,)),
            ("points", (count, size, 3)),
            ("local_points", (size, 3)),
            ("effort", (count, len(self.joint_names))),
            ("reference", (count, size, 3)),
        ):
            if (array := getattr(self, name)) is not None:
                if array.shape != shape:
                    raise InputError(
                        f"`{name}` has the shape {array.shape}, where the times and the names need {shape}."
                    )
                if not np.isfinite(array).all():
                    raise InputError(
                        f"`{name}` holds NaN or infinity: leave out the points that are not "
                        "tracked throughout."
                    )
        if count < MIN_SAMPLES or not size or (np.diff(self.times) <= 0).any():
            raise InputError(f"The tracks need a point, and {MIN_SAMPLES} or more times that rise strictly.")

    def of_reference(self) -> "Tracks":
        """Return these tracks with the true motion in the prediction's place."""
        return self if self.reference is None else replace(self, points=self.reference)
