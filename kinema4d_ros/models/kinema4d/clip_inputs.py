"""Holds what the Kinema4D model is given for one clip."""

from dataclasses import dataclass

import numpy as np

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.geometry.transforms import Array


@dataclass(frozen=True, eq=False)
class ClipInputs:
    """Holds, in 8 bits, `first_frame` [H, W, 3] and the robot's points and colours on black [T, H, W, 3]."""

    first_frame: Array
    robot_xyz: Array
    robot_rgb: Array | None = None

    def require(self, shape: tuple[int, ...], with_rgb: bool) -> None:
        """Raise an error unless the arrays have a clip's `shape` (frames, rows, columns)."""
        if with_rgb and self.robot_rgb is None:
            raise InputError(
                "This checkpoint also needs robot_rgb: add it, or use the pointmap-only variant."
            )
        for name, array in vars(self).items():
            wanted = (*shape[1:], 3) if name == "first_frame" else (*shape, 3)
            if array is not None and (array.shape != wanted or array.dtype != np.uint8):
                raise InputError(
                    f"{name} is {array.dtype} {list(array.shape)}: give it as uint8 {list(wanted)}."
                )
