"""Shows the predicted frames beside the actual ones, as a video and as a picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from kinema4d_ros.core.atomic import atomic_path
from kinema4d_ros.formats.video import video_writer
from kinema4d_ros.geometry.transforms import Array

_FRAME_RATE_HZ = 15
_STATUS_COLORS = {"safe": (90, 220, 120), "unknown": (255, 200, 60), "unsafe": (255, 110, 100)}


@dataclass(frozen=True, eq=False)
class ComparisonClip:
    """Holds one plan's verdict, with its predicted and its actual frames.

    Frames are (seconds from the plan's start, RGB) pairs. `event_time` is the moment that the picture shows.
    """

    name: str
    status: str
    event_time: float
    predicted: Sequence[tuple[float, Array]]
    actual: Sequence[tuple[float, Array]]

    def panels(self, time: float) -> list[Array]:
        """Return the predicted and the actual image nearest to `time`, captioned."""
        panels = []
        for frames, caption, color in (
            (self.predicted, f"predicted: {self.status}", _STATUS_COLORS[self.status]),
            (self.actual, f"actual: {self.name}, {time:.1f} s", (255, 255, 255)),
        ):
            image = frames[int(np.argmin([abs(frame_time - time) for frame_time, _ in frames]))][1].copy()
            image[-44:] //= 4
            cv2.putText(
                image, caption, (12, len(image) - 13), cv2.FONT_HERSHEY_SIMPLEX, 0.9, color, 2, cv2.LINE_AA
            )
            panels.append(image)
        return panels


def save_comparison(video: Path, picture: Path, takes: Sequence[ComparisonClip]) -> None:
    """Write a video of every take in real time, and a picture of three moments of the last take."""
    height, width = takes[0].predicted[0][1].shape[:2]
    with video_writer(video, (height, 2 * width), _FRAME_RATE_HZ) as append:
        for take in takes:
            end = take.predicted[-1][0]
            for time in np.arange(0, end + 0.7, 1 / _FRAME_RATE_HZ):
                append(np.hstack(take.panels(min(float(time), end))))
    end = takes[-1].predicted[-1][0]
    sheet = np.hstack([np.vstack(takes[-1].panels(time)) for time in (0.0, takes[-1].event_time, end)])
    sheet = cv2.resize(sheet, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    with atomic_path(picture) as scratch:
        scratch.write_bytes(cv2.imencode(".png", sheet[..., ::-1])[1].tobytes())
