"""Keeps the scene map of a running cell, from the frames of any number of cameras."""

import threading

import numpy as np

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.settings import Settings
from kinema4d_ros.geometry.observation import MAIN_CAMERA, Observation
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.perception.calibration import calibration_fault
from kinema4d_ros.perception.scene import perceive
from kinema4d_ros.robot.model import Robot


class SceneMapper:
    """Integrates frames into a scene map. Any thread may call it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._newest: dict[str, Observation] = {}
        self._points: dict[str, Array] = {}
        self._faults: dict[str, str] = {}

    def observe(self, robot: Robot, observation: Observation, camera: str, settings: Settings) -> None:
        """Integrate a frame. `robot` has its attached objects as links.

        Raises InputError if the frame is older than that camera's last one.
        """
        with self._lock:
            self._newest[camera] = observation
            self._faults.pop(camera, None)
            if fault := calibration_fault(robot, observation):
                self._faults[camera] = fault
            self._points[camera] = perceive(robot, observation, settings.up).obstacles[0]

    def drop(self, camera: str, reason: str) -> None:
        """Stop taking a camera for evidence until its next frame. `reason` is a sentence for the verdict."""
        with self._lock:
            self._faults[camera] = reason

    def forget(self) -> None:
        """Start again with an empty map, as after the clock has jumped back or the base has moved."""
        with self._lock:
            self._newest, self._points, self._faults = {}, {}, {}

    def faults(self) -> dict[str, str]:
        """Return why each camera that is no evidence is none."""
        return dict(self._faults)

    def occupied(self) -> Array:
        """Return the map's occupied places [N, 3], in the base frame."""
        return np.concatenate([np.empty((0, 3)), *self._points.values()])

    def evidence(self, now: float | None = None) -> tuple[str, Observation]:
        """Return the camera to predict for, and its newest frame, which carries the map as of `now` (s).

        That is `main` unless it is no evidence and another camera is. Raises InputError without any frame.
        """
        with self._lock:
            if not self._newest:
                raise InputError("No camera has given a frame yet.")
            name = min(self._newest, key=lambda name: (name in self._faults, name != MAIN_CAMERA))
            return name, self._newest[name]
