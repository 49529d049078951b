"""The compact model behind the WorldModel protocol."""

from pathlib import Path

import numpy as np

from kinema4d_ros.geometry import inverse
from kinema4d_ros.models.compact.frames import drawn_prediction
from kinema4d_ros.models.compact.network import load_network
from kinema4d_ros.models.compact.rollout import roll_out
from kinema4d_ros.models.compact.setting import STEP, build_setting, half_step_times
from kinema4d_ros.models.protocol import Outcome, Prediction, Report
from kinema4d_ros.robot.motion import Motion
from kinema4d_ros.scene.perception import Scene
from kinema4d_ros.settings import Settings

SHIPPED = Path(__file__).with_name("weights")


def folder_of(name: str) -> Path:
    """Where the weights of `compact`, or of a folder's model, are."""
    return SHIPPED if name == "compact" else Path(name).expanduser()


class CompactModel:
    """Samples each loose object's motion, and draws the observed scene with those objects moved."""

    def __init__(self, folder: Path = SHIPPED, samples: int = 8, frictions: tuple[float, ...] = ()) -> None:
        self.name = "compact" if folder == SHIPPED else str(folder)
        self.samples = samples
        self._network = load_network(folder)
        self._network.frictions = frictions or self._network.frictions

    def predict(self, scene: Scene, motion: Motion, settings: Settings, report: Report) -> Prediction:
        """The outcome now; the frames when they are asked for."""
        rng = np.random.default_rng(settings.seed)
        base_T_link = motion.link_poses(half_step_times(motion.duration))
        tracks = {}
        for support in scene.supports:
            members = [k for k, item in enumerate(scene.objects) if item.support is support]
            if members:
                setting = build_setting(scene, [scene.objects[k] for k in members], base_T_link)
                poses = roll_out(self._network, setting, self.samples, rng)
                moved = support.base_T_support @ poses @ inverse(support.base_T_support @ poses[:, :1])
                moved[(poses == poses[:, :1]).all(axis=(-1, -2))] = np.eye(4)
                tracks.update({k: moved[:, :, slot] for slot, k in enumerate(members)})
        steps = max([len(base_T_link) // 2 + 1, *(track.shape[1] for track in tracks.values())])
        motions = np.empty((self.samples, steps, len(scene.objects), 4, 4))
        for k, track in tracks.items():
            motions[:, :, k] = track[:, np.minimum(np.arange(steps), track.shape[1] - 1)]
        return drawn_prediction(scene, motion, Outcome(scene.objects, np.arange(steps) * STEP, motions))
