import numpy as np
import pytest
from safetensors.numpy import load_file

from kinema4d_ros.errors import InputError
from kinema4d_ros.files.episodes import episode_paths, read_episode
from kinema4d_ros.learning import training
from kinema4d_ros.learning.evaluation import evaluate
from kinema4d_ros.sim.dataset import simulate_dataset
from kinema4d_ros.sim.episodes import simulate_episode


@pytest.fixture(scope="module")
def episodes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("episodes")
    simulate_dataset(folder, 6, "train", 7, ["probe"], 240, workers=1)
    return folder


def test_an_episode_reads_back_whole(episodes):
    stored, fresh = read_episode(episode_paths(episodes)[2]), simulate_episode("train", 7, 2, ["probe"], 240)
    for name, value in vars(fresh).items():
        if name != "plan":
            np.testing.assert_equal(getattr(stored, name), value)
    assert stored.plan.digest == fresh.plan.digest


def test_a_damaged_episode_is_named(episodes, tmp_path):
    (tmp_path / "cut.npz").write_bytes(episode_paths(episodes)[0].read_bytes()[:5000])
    with pytest.raises(InputError, match=r"cut\.npz"):
        read_episode(tmp_path / "cut.npz")


def test_training_learns_and_a_stopped_run_resumes_to_the_same_weights(episodes, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_SAVE_EVERY", 30)
    monkeypatch.setattr(training, "BATCH", 64)

    def stop(line):
        if line.startswith("step"):
            raise KeyboardInterrupt

    whole, resumed = [], []
    training.train(episodes, tmp_path / "whole", 90, 0, 1, 1, whole.append)
    with pytest.raises(KeyboardInterrupt):
        training.train(episodes, tmp_path / "broken", 90, 0, 1, 1, stop)
    training.train(episodes, tmp_path / "broken", 90, 0, 1, 1, resumed.append)
    assert resumed[1:] == whole[2:]
    errors = [float(line.split("mean ")[1].split(",")[0]) for line in whole[1:]]
    assert errors[-1] < 0.8 * errors[0]
    np.testing.assert_equal(
        *(load_file(tmp_path / run / "compact.safetensors") for run in ("whole", "broken"))
    )


def test_a_test_split_is_never_trained_on(tmp_path):
    simulate_dataset(tmp_path, 1, "test", 7, ["probe"], 160, workers=1)
    with pytest.raises(InputError, match="never trained on"):
        training.train(tmp_path, tmp_path / "out", 1, 0, 1, 1, print)


def test_the_shipped_model_beats_standing_still_on_held_out_episodes(tmp_path):
    simulate_dataset(tmp_path, 100, "validation", 1, ["panda"], 400, workers=1)
    figures = evaluate(tmp_path, "compact", seed=0, workers=1)
    assert figures["moved_objects"] > 50
    assert figures["error_over_static"]["value"] < 0.6
