"""Defines what the live pipeline needs of a running cell. The predictor node provides it from topics."""

from typing import Protocol

from kinema4d_ros.messages.sensor_buffer import Snapshot
from kinema4d_ros.pipeline.basis import Basis
from kinema4d_ros.robot.model import Robot


class LiveCell(Protocol):
    """Gives a cell's inputs as they are now. Stamps are nanoseconds on the sensors' clock."""

    def load_robot(self) -> None:
        """Load the robot's description if it is new, which takes seconds."""
        ...

    def snapshot(self) -> tuple[Robot, Snapshot]:
        """Return the robot and the newest frame. Raises InputError, which names all that is missing."""
        ...

    def basis(self) -> Basis:
        """Fetch what a check is told rather than measures. Raises InputError if a part is not known."""
        ...

    def declared(self, robot: Robot, basis: Basis) -> Robot:
        """Return the robot with the basis' SRDF and joint limits."""
        ...

    def positions(self) -> dict[str, float]:
        """Return the positions (rad or m) of the joints whose state is fresh."""
        ...

    def sensor_time(self) -> int:
        """Return the stamp that an image taken now would have."""
        ...

    def newest_stamp(self) -> int:
        """Return the stamp of the newest depth image."""
        ...

    def taken_at(self, stamp: int) -> int:
        """Return when the image with this stamp was measured: earlier, if its driver repeats it."""
        ...
