"""The space that a plan takes the robot through, in a scene."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kinema4d_ros.compiled import kernel
from kinema4d_ros.geometry import Array, apply
from kinema4d_ros.robot.motion import Motion
from kinema4d_ros.robot.solid import Solid, posed_distance
from kinema4d_ros.scene.perception import Scene
from kinema4d_ros.settings import Settings
from kinema4d_ros.vectors import move

SPACING = 0.005  # m that any point of the robot moves between two samples
HORIZON = 0.1  # m; the checks look no further from the robot
BLOCK = 0.03  # m; points are ruled out a cube at a time
APPROACH = 0.003  # m nearer than at the start that a point must come, so that leaving is allowed


class Obstacles(NamedTuple):
    """Points [N, 3] and their owners, sorted so that cube b, at `centres[b]`, starts at `starts[b]`."""

    points: Array
    owners: Array
    starts: Array
    centres: Array


@dataclass(frozen=True, eq=False)
class Sweep:
    """What every check reads. `poses` is base_T_link [T, L, 4, 4] at `times` [T]."""

    scene: Scene
    motion: Motion
    settings: Settings
    times: Array
    poses: Array

    @classmethod
    def of(cls, scene: Scene, motion: Motion, settings: Settings) -> "Sweep":
        """Sample `motion` finely enough in space that nothing slips between two samples."""
        spacing = min(SPACING, settings.contact_margin)
        times, poses = motion.sweep(scene.moving_solids, spacing)
        if motion.jumps.any():  # the small step onto the plan's first point is motion too
            times = np.concatenate([[0.0], times])
            poses = np.concatenate([scene.robot.link_poses(motion.start[None]), poses])
        return cls(scene, motion, settings, times, poses)

    @cached_property
    def solids(self) -> tuple[Solid, ...]:
        """The links and tools that this plan moves."""
        moves = np.ptp(self.poses, axis=0).max(axis=(1, 2)) > 1e-9
        return tuple(solid for solid in self.scene.solids if moves[solid.link])

    @cached_property
    def obstacles(self) -> Obstacles:
        """The scene's points within HORIZON of the box around the sweep."""
        points, owners = self.scene.obstacles
        inside = np.full(len(points), bool(self.solids))
        corners = [apply(self.poses[:, solid.link], solid.corners).reshape(-1, 3) for solid in self.solids]
        for axis, along in enumerate(np.concatenate(corners).T if corners else ()):
            inside &= (points[:, axis] > along.min() - HORIZON) & (points[:, axis] < along.max() + HORIZON)
        points, owners = points[inside], owners[inside]
        cubes = np.floor(points / BLOCK).astype(np.int64)
        keys = (cubes + (1 << 19)) @ (1 << 40, 1 << 20, 1)
        order = np.argsort(keys, kind="stable")
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1, append=-2))
        centres = (cubes[order[starts[:-1]]] + 0.5) * BLOCK
        return Obstacles(points[order].astype(np.float64), owners[order], starts, centres)


@kernel
def next_block(
    field: Array,
    origin: Array,
    cell: float,
    ball: Array,
    link_T_base: Array,
    base_T_link: Array,
    centres: Array,
    reach: float,
    first: int,
) -> int:
    """The next cube from `first` whose centre is within `reach` (m) of a posed solid; -1 if there is none."""
    x, y, z = move(base_T_link, (ball[0], ball[1], ball[2]))
    for block in range(first, len(centres)):
        apart = (centres[block, 0] - x) ** 2 + (centres[block, 1] - y) ** 2 + (centres[block, 2] - z) ** 2
        if apart > (ball[3] + reach) ** 2:
            continue
        if posed_distance(field, origin, cell, link_T_base, centres[block]) > reach:
            continue
        return block
    return -1
