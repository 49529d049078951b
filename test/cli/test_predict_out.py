"""What `kinema4d predict` removes from `--out`, and what it leaves."""

import json
import shutil

import pytest
from bags import record
from cells import SMALL_CAMERA, observe, path, write_capture
from folders import contents, drop_manifests, forbid, put, writable_copy

from kinema4d_ros.formats.plans import write_plan

CLEAR = path((-0.1, -0.1, 0.12), seconds=0.5)
ELSEWHERE = path((0, 0, 0.3), start=(0.2, 0, 0.3))  # `unknown`, with no prediction to draw
JUDGE = "kinema4d_ros.cli.predict._check"


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """A capture whose plan is `unknown`, and a bag of three such plans."""
    folder = tmp_path_factory.mktemp("sources")
    write_plan(write_capture(folder / "capture", observe(camera=SMALL_CAMERA)) / "plan.yaml", ELSEWHERE)
    write_plan(folder / "clear.yaml", CLEAR)
    record(folder / "bag", "mcap", [(observe(), ELSEWHERE)] * 3)
    return folder


@pytest.fixture
def predict(sources, command, tmp_path):
    def run(*options, source="capture"):
        return command("predict", sources / source, "--out", tmp_path / "out", *options)

    return run


@pytest.fixture
def green(sources, predict, tmp_path):
    """`out`, with a `safe` result and its bag."""
    if not (kept := sources / "green").exists():
        assert predict("--trajectory", sources / "clear.yaml", "--bag")[0] == 0
        shutil.copytree(tmp_path / "out", kept)
    return writable_copy(kept, tmp_path / "out")


def names(folder):
    return {path.name for path in folder.iterdir() if not path.name.startswith(".")}


def test_a_users_files_stay_and_block_nothing(predict, tmp_path):
    for name in ("prediction_bag/metadata.yaml", "plan_2026_review/verdict.json", "plan_000/verdict.json"):
        put(tmp_path / "out" / name)
    before = contents(tmp_path / "out")
    assert (predict()[0], predict()[0]) == (3, 3)
    assert before.items() < contents(tmp_path / "out").items()


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("verdict.json", "capture"),
        ("report.html", "capture"),
        ("checked_plan.yaml", "capture"),
        ("prediction.npz", "capture"),
        ("preview.mp4", "capture"),
        ("prediction_bag/metadata.yaml", "capture"),
        ("prediction_bag", "capture"),
        ("plan_002/verdict.json", "bag"),
        ("report.html", "bag"),
    ],
)
def test_a_users_file_with_one_of_our_names_is_refused_before_the_check(
    predict, tmp_path, monkeypatch, name, source
):
    forbid(monkeypatch, JUDGE)
    file = put(tmp_path / "out" / name)
    status, said = predict("--bag", source=source)
    assert (status, str(file) in said, "move it away" in said) == (2, True, True)
    assert contents(tmp_path / "out") == {name: b"mine"}


def test_help_touches_nothing(predict, green):
    before = contents(green)
    assert predict("--help")[0] == 0
    assert contents(green) == before


@pytest.mark.parametrize(
    "options", [("--seed", "many"), ("--misspelt",), ("--preset", "none"), ("--trajectory", "absent.yaml")]
)
def test_a_refused_run_leaves_nothing_of_the_earlier_result(predict, green, options):
    assert predict(*options)[0] == 2
    assert contents(green) == {}


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_a_run_that_stops_at_its_second_plan_leaves_no_verdict(predict, green, monkeypatch, error):
    def write_only_the_first(file, plan):
        if file.parent.name != "plan_000":
            raise error
        write_plan(file, plan)

    monkeypatch.setattr("kinema4d_ros.formats.plans.write_plan", write_only_the_first)
    assert predict(source="bag")[0] not in (0, 1)
    assert list(green.iterdir()) == []


@pytest.mark.parametrize("with_manifest", [True, False])
def test_one_plan_and_several_replace_each_other_and_notes_survive(predict, green, with_manifest):
    put(green / "prediction_bag/notes.txt")
    if not with_manifest:
        drop_manifests(green)
    assert predict(source="bag")[0] == 3
    assert names(green) == {"plan_000", "plan_001", "plan_002", "verdict.json", "prediction_bag"}
    put(green / "plan_001/notes.txt")
    if not with_manifest:
        drop_manifests(green)
    assert predict()[0] == 3
    assert names(green) == {"checked_plan.yaml", "report.html", "verdict.json", "plan_001", "prediction_bag"}
    assert contents(green / "plan_001") == contents(green / "prediction_bag") == {"notes.txt": b"mine"}


def test_the_checked_plan_may_be_checked_again_and_an_edited_one_is_kept(predict, green):
    plan = green / "checked_plan.yaml"
    text = plan.read_text()
    assert predict("--trajectory", plan, "--misspelt")[0] == 2
    assert predict(f"--trajectory={plan}")[0] == 0
    assert plan.read_text() == text
    write_plan(plan, ELSEWHERE)
    edited = plan.read_text()
    status, said = predict("--trajectory", plan)
    assert (status, "has changed" in said) == (2, True)
    assert (names(green), plan.read_text()) == ({"checked_plan.yaml"}, edited)


def test_the_working_folder_and_a_link_serve_as_out(sources, command, tmp_path, monkeypatch):
    monkeypatch.chdir(capture := writable_copy(sources / "capture", tmp_path / "capture"))
    before = contents(capture)
    (tmp_path / "link").symlink_to(capture)
    for out in (".", tmp_path / "link", "."):
        assert command("predict", ".", "--out", out)[0] == 3
    assert before.items() < contents(capture).items() and (tmp_path / "link").is_symlink()


def test_a_logged_check_is_not_harmed(data, command, tmp_path):
    entry = writable_copy(next((data / "released_fc97d84/check_log").iterdir()), tmp_path / "entry")
    before = contents(entry)
    assert command("predict", entry, "--out", entry, "--help")[0] == 0
    assert command("predict", entry, "--out", entry)[0] == 2
    assert contents(entry) == before


def test_a_released_result_is_replaced_but_a_copy_of_its_verdict_is_not(data, predict, tmp_path):
    released, out = data / "released_fc97d84", tmp_path / "out"
    put(out / "verdict.json", (released / "result/verdict.json").read_text())
    assert predict()[0] == 2
    writable_copy(released / "result", out)
    put(out / "verdict.json", json.dumps(json.loads((out / "verdict.json").read_text()) | {"note": "mine"}))
    assert predict()[0] == 2
    writable_copy(released / "result", out)
    writable_copy(released / "prediction_bag", out / "prediction_bag")
    assert predict()[0] == 3
    assert names(out) == {"checked_plan.yaml", "report.html", "verdict.json"}
    assert json.loads((out / "verdict.json").read_text())["status"] == "unknown"
