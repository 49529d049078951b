"""The space that a plan takes the robot through, in a scene."""

from dataclasses import dataclass

from kinema4d_ros.geometry import Array
from kinema4d_ros.robot.motion import Motion
from kinema4d_ros.scene.perception import Scene
from kinema4d_ros.settings import Settings

SPACING = 0.005  # m that any point of the robot moves between two samples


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
        return cls(scene, motion, settings, *motion.sweep(scene.moving_solids, spacing))
