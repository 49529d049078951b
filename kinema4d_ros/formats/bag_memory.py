"""Builds a bag's scene map from the frames before each plan, at a cost that is bounded for each."""

from dataclasses import dataclass

from kinema4d_ros.core.planning_scene import PlanningScene
from kinema4d_ros.core.settings import Settings
from kinema4d_ros.messages.sensor_buffer import Snapshot
from kinema4d_ros.pipeline.mapping import Evidence, MapKeeper, Snapshots, with_held_objects
from kinema4d_ros.robot.model import Robot

MAX_FRAMES = 24  # of each camera, between one plan and the next


@dataclass(frozen=True, eq=False)
class _Waiting:
    camera: str
    snapshot: Snapshot
    planning: PlanningScene
    now: int


class BagMemory:
    """Holds frames undecoded until a plan needs them, spread evenly over `memory`. Times are nanoseconds."""

    def __init__(self, robot: Robot, settings: Settings) -> None:
        self._robot, self._settings, self._keeper = robot, settings, MapKeeper()
        self._waiting: dict[str, list[_Waiting]] = {}

    def add(self, camera: str, snapshot: Snapshot, planning: PlanningScene, now: int) -> None:
        """Keep a frame, with the planning scene of its time."""
        waiting = [one for one in self._waiting.get(camera, ()) if self._is_remembered(one, now)]
        if not waiting or waiting[-1].snapshot.stamp != snapshot.stamp:
            waiting.append(_Waiting(camera, snapshot, planning, now))
        if len(waiting) > MAX_FRAMES:
            gaps = {index: waiting[index + 1].now - waiting[index - 1].now for index in range(1, MAX_FRAMES)}
            del waiting[min(gaps, key=gaps.__getitem__)]
        self._waiting[camera] = waiting

    def evidence(self, newest: Snapshots, planning: PlanningScene, now: int) -> Evidence:
        """Integrate what has been kept, and then each camera's `newest`. Raises InputError if none counts."""
        waiting = [one for kept in self._waiting.values() for one in kept if self._is_remembered(one, now)]
        self._waiting = {}
        # The last is taken off the list first, so that no decoded frame outlives its turn.
        waiting.sort(key=lambda one: (one.snapshot.epoch, one.snapshot.stamp), reverse=True)
        while waiting:
            one = waiting.pop()
            self._update({one.camera: one.snapshot}, one.planning, one.now)
        self._update(newest, planning, now)
        return self._keeper.evidence(now)

    def _update(self, snapshots: Snapshots, planning: PlanningScene, now: int) -> None:
        frame = next((one for one in snapshots.values() if isinstance(one, Snapshot)), None)
        robot = with_held_objects(self._robot, planning, frame.current_joints) if frame else self._robot
        self._keeper.update(robot, snapshots, self._settings, now)

    def _is_remembered(self, waiting: _Waiting, now: int) -> bool:
        return 0 <= now - waiting.now <= self._settings.memory * 1e9
