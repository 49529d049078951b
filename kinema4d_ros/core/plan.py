"""Defines planned joint motion as it arrives: validated, but not yet tied to a robot."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from kinema4d_ros.core import bounds
from kinema4d_ros.core.collision_objects import CollisionObject
from kinema4d_ros.core.errors import InputError

IMMEDIATE_START_S = 0.01  # a first point this early states where the robot is, and is no motion
START_TOLERANCE = 0.01  # rad or m, as MoveIt's own check before it executes


def require_few_points(count: int) -> None:
    """Refuse a plan with too many points. Readers call this before they convert the points."""
    bounds.require_at_most(count, bounds.PLAN_POINTS, "The plan has {} points", "split it, or resample it")


@dataclass(frozen=True)
class Waypoint:
    """Holds a time (s from the start) and a value per joint. Velocities and accelerations may be empty."""

    time: float
    positions: tuple[float, ...]
    velocities: tuple[float, ...] = ()
    accelerations: tuple[float, ...] = ()


@dataclass(frozen=True)
class Trajectory:
    """Holds the contents of a `trajectory_msgs/JointTrajectory`. It may name a subset of the joints."""

    joint_names: tuple[str, ...]
    points: tuple[Waypoint, ...]

    def __post_init__(self) -> None:
        if not self.joint_names or not self.points:
            raise InputError("The trajectory has no joint names or no points: was planning successful?")
        require_few_points(len(self.points))
        if len(set(self.joint_names)) != len(self.joint_names):
            raise InputError(f"The trajectory names a joint twice: {', '.join(self.joint_names)}.")
        for index, point in enumerate(self.points):
            for name in ("positions", "velocities", "accelerations"):
                values = getattr(point, name)
                if len(values) != len(self.joint_names) and (values or name == "positions"):
                    raise InputError(
                        f"Point {index} of the trajectory has {len(values)} {name} for "
                        f"{len(self.joint_names)} joints: give one for each."
                    )
                if not np.isfinite(values).all():
                    raise InputError(f"Point {index} of the trajectory has {name} that are not finite.")
            in_order = point.time > self.points[index - 1].time if index else point.time >= 0
            if not (in_order and np.isfinite(point.time)):
                raise InputError(
                    f"Point {index} of the trajectory is at {point.time:g} s, and times must rise "
                    "strictly from zero: run time parameterisation on the plan."
                )


@dataclass(frozen=True)
class Plan:
    """Holds trajectories that run one after another.

    `start` holds the joint positions that the planner assumed, and `attached_objects` the objects
    that it had attached to the robot, where the message gave them. `notes` say what was made up.
    """

    trajectories: tuple[Trajectory, ...]
    start: Mapping[str, float] = field(default_factory=dict)
    attached_objects: tuple[CollisionObject, ...] = ()
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.trajectories:
            raise InputError("The plan holds no trajectory: was planning successful?")
        require_few_points(sum(len(trajectory.points) for trajectory in self.trajectories))
        if not np.isfinite(list(self.start.values())).all():
            raise InputError("The plan's start state has a position that is not finite.")

    @classmethod
    def from_arrays(
        cls,
        joint_names: Iterable[str],
        times: ArrayLike,
        positions: ArrayLike,
        velocities: ArrayLike | None = None,
        accelerations: ArrayLike | None = None,
    ) -> "Plan":
        """Make a plan from `times` [T] (s from its start) and the joints' states [T, J] (rad or m)."""
        try:
            seconds = np.asarray(times, dtype=float)
            require_few_points(seconds.size)
            states = [
                np.empty((seconds.size, 0)) if state is None else np.asarray(state, dtype=float)
                for state in (positions, velocities, accelerations)
            ]
            if seconds.ndim != 1 or any(state.ndim != 2 or len(state) != len(seconds) for state in states):
                raise ValueError(f"times is {list(seconds.shape)} and positions is {list(states[0].shape)}")
        except (TypeError, ValueError) as error:
            raise InputError(f"A plan needs times [T], and the joints' states as [T, J]: {error}.") from error
        rows = zip(seconds.tolist(), *(state.tolist() for state in states), strict=True)
        points = tuple(Waypoint(time, *map(tuple, values)) for time, *values in rows)
        return cls((Trajectory(tuple(map(str, joint_names)), points),))

    @property
    def digest(self) -> str:
        """Return the SHA-256 of the joint names and points, the same from a file as from a message."""
        digest = hashlib.sha256()
        for trajectory in self.trajectories:
            digest.update(json.dumps(trajectory.joint_names).encode())
            for point in trajectory.points:
                values = (point.positions, point.velocities, point.accelerations)
                digest.update(np.array([round(point.time * 1e9), *map(len, values)], "<f8").tobytes())
                digest.update((np.concatenate(values).astype("<f8") + 0.0).tobytes())
        return digest.hexdigest()
