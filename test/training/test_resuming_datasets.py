"""`kinema4d dataset` adds to a folder, and resumes only the same recipe."""

import shutil
from dataclasses import replace

import pytest
from folders import contents, forbid, put

from kinema4d_ros.formats.bag_writing import write_episode_bag
from kinema4d_ros.formats.episodes import episode_paths, read_episode, write_episode
from kinema4d_ros.formats.robo4d import sample_names
from kinema4d_ros.sim.episodes import Recipe, simulate_episode

SIMULATE = ("dataset", "simulate", "--arms", "probe", "--width", 160, "--frames", 1, "--workers", 1)


@pytest.fixture(scope="module")
def episode():
    return simulate_episode(Recipe("train", 11, ("probe",), 240, 17), 0)


@pytest.mark.parametrize("layout", [(), ("--bags",)])
def test_simulate_adds_episodes_splits_and_seeds_but_refuses_another_recipe(command, tmp_path, layout):
    simulate = (*SIMULATE, *layout, "--out", tmp_path, "--episodes")
    assert command(*simulate, 1)[0] == 0
    before = contents(tmp_path)
    status, said = command(*simulate, 2, "--friction", "0.05,0.1")
    assert (status, "--friction was not set and is now 0.05,0.1" in said) == (2, True)
    assert contents(tmp_path) == before
    for more in ((2,), (1, "--split", "test"), (1, "--seed", 1, "--friction", "0.05,0.1")):
        assert command(*simulate, *more)[0] == 0
    assert len(list(tmp_path.iterdir())) == 4 and before.items() < contents(tmp_path).items()


@pytest.mark.parametrize("layout", [(), ("--bags",)])
def test_episodes_that_hold_no_recipe_are_resumed_only_by_the_one_that_gives_them(command, tmp_path, layout):
    for number in range(2):
        made = simulate_episode(Recipe("train", 0, ("probe",), 160, 2, (0.05, 0.1)), number)
        if layout:
            write_episode_bag(tmp_path / f"train-0-00000{number}", made, "base")
        else:
            write_episode(tmp_path / f"train-0-00000{number}.npz", made)
    simulate = (*SIMULATE, *layout, "--out", tmp_path, "--episodes", 3, "--frames", 2)
    assert command(*simulate)[0] == 2
    assert command(*simulate, "--friction", "0.7,0.9")[0] == 2
    assert command(*simulate, "--friction", "0.05,0.1")[0] == 0


def test_simulate_does_not_count_a_users_file_as_an_episode(command, tmp_path):
    put(tmp_path / "train-0-000000.npz")
    assert command(*SIMULATE, "--episodes", 1, "--out", tmp_path)[0] == 2


@pytest.mark.lengthy
def test_import_resumes_only_the_same_split_and_recording(episode, command, tmp_path):
    for name in ("monday", "tuesday"):
        write_episode_bag(tmp_path / name, episode, "base")
    write_episode_bag(tmp_path / "other/monday", replace(episode, color=255 - episode.color), "base")
    out = tmp_path / "out"

    def run(*bags, split="train"):
        paths = (tmp_path / bag for bag in bags)
        return command("dataset", "import", *paths, "--split", split, "--out", out, "--workers", 1)

    assert run("monday")[0] == 0
    before = contents(out)
    assert "1 train episodes" in run("monday")[1]
    status, said = run("tuesday", "monday", split="test")
    assert (status, "--split was train and is now test" in said) == (2, True)
    status, said = run("other/monday")
    assert (status, "the colour images" in said) == (2, True)
    assert contents(out) == before
    assert run("tuesday", split="test")[0] == 0
    assert [read_episode(path).source["split"] for path in episode_paths(out)] == ["train", "test"]


def test_import_does_not_overwrite_a_mesh(episode, command, tmp_path, monkeypatch):
    mesh = "packages/arm/link.stl"
    monkeypatch.setattr("kinema4d_ros.training.importing.copy_meshes", lambda _, to: put(to / mesh, "ours"))
    write_episode_bag(tmp_path / "bag", episode, "base")
    put(tmp_path / "out" / mesh)
    assert command("dataset", "import", tmp_path / "bag", "--out", tmp_path / "out")[0] == 2
    assert contents(tmp_path / "out") == {mesh: b"mine"}


@pytest.fixture
def export(episode, command, tmp_path):
    """Exports a folder with one episode of that name into `out`."""

    def run(name, size="5x240x240", **source):
        (folder := tmp_path / name).mkdir(exist_ok=True)
        if source or not any(folder.iterdir()):
            write_episode(folder / f"{name}.npz", replace(episode, source=episode.source | source))
        return command("dataset", "export", folder, "--size", size, "--out", tmp_path / "out")

    return run


def test_export_keeps_earlier_samples_in_the_list_and_held_out_ones_off_it(export, tmp_path):
    assert [export("a")[0], export("b")[0], export("c", split="test")[0], export("a")[0]] == [0] * 4
    assert sample_names(tmp_path / "out") == ["a", "b"]
    assert (tmp_path / "out/train_img_shuffled.txt").read_text() == "first_frames/a.png\nfirst_frames/b.png\n"


def test_export_refuses_another_size_or_episode_and_finishes_a_stopped_sample(export, tmp_path, monkeypatch):
    assert export("a")[0] == 0
    before = contents(tmp_path / "out")
    for name in ("metric", "pointmap"):
        shutil.rmtree(tmp_path / "out" / name)
    assert export("a")[0] == 0
    forbid(monkeypatch, "kinema4d_ros.training.kinema4d.export._write")
    assert "--size was 5x240x240 and is now 9x240x240" in export("b", size="9x240x240")[1]
    status, said = export("a", split="test")
    assert (status, "its episode was not" in said) == (2, True)
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize("name", ["videos/a.mp4", "train_shuffled.txt"])
def test_export_does_not_overwrite_a_users_file(export, tmp_path, name):
    put(tmp_path / "out" / name)
    assert export("a")[0] == 2
    assert contents(tmp_path / "out") == {name: b"mine"}
