"""Builds the network's conditioning for a clip. Prediction and the export for training share it."""

from dataclasses import dataclass

import numpy as np

from kinema4d_ros.geometry.render import Pointmap
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.models.kinema4d.clip_inputs import ClipInputs
from kinema4d_ros.models.kinema4d.metric_scale import Scaling
from kinema4d_ros.prediction.tracking.view import View

SAMPLED = np.s_[2::5, 2::5]
"""A scaling is chosen or fitted from these pixels."""


@dataclass(frozen=True, eq=False)
class RenderedRobot:
    """Holds the robot in each frame of a clip, and its unoccluded pixels, which are `shown`."""

    frames: list[Pointmap]
    shown: list[Array]

    @classmethod
    def before(cls, view: View, frames: list[Pointmap], touched_at: Array) -> "RenderedRobot":
        """Put the robot into a clip's first view. Each object occludes it until its frame in `touched_at`."""
        moved = (np.flatnonzero(touched_at <= index).tolist() for index in range(len(frames)))
        return cls(frames, list(map(view.unoccluded_mask, frames, moved)))

    def sampled(self, images: list[Array] | Array) -> Array:
        """Return the values [N, 3] of a clip's images at the SAMPLED pixels that show the robot."""
        return np.concatenate(
            [image[SAMPLED][mask[SAMPLED]] for image, mask in zip(images, self.shown, strict=True)]
        )

    @property
    def points(self) -> Array:
        """Return the robot's own points [N, 3] at the SAMPLED pixels that show it."""
        return self.sampled([frame.points for frame in self.frames])

    def inputs(self, first_frame: Array, encoding: Scaling) -> ClipInputs:
        """Encode the robot's points and colours in 8 bits, on black."""
        xyz, rgb = np.zeros((2, len(self.frames), *first_frame.shape), np.uint8)
        for index, (robot, mask) in enumerate(zip(self.frames, self.shown, strict=True)):
            xyz[index][mask] = encoding.levels(robot.points[mask])
            rgb[index][mask] = np.maximum(robot.color[mask], 1)  # black means no robot
        return ClipInputs(first_frame, xyz, rgb)
