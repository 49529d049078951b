import os
import platform
from pathlib import Path

import pytest
from hypothesis import settings

from kinema4d_ros import load_model, read_capture

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
os.environ["ROS_DOMAIN_ID"] = str(1 + (os.getppid() + WORKER) % 19)  # the demo picks from 20 upwards

EXCUSES = ("needs a full ROS install", "needs a GPU")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI a skip would hide a broken set-up."""
    report = yield
    strict = os.environ.get("CI") and platform.machine() == "x86_64"
    if strict and report.skipped and not any(need in str(report.longrepr) for need in EXCUSES):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real captures are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def model():
    return load_model()


@pytest.fixture(scope="session")
def kuka(data):
    """The robot, and the observation of each of its five poses."""
    captures = [read_capture(data / "kuka_med7_zed2i" / f"0{pose}") for pose in range(5)]
    return captures[0][0], [observation for _, observation in captures]


@pytest.fixture(scope="session")
def ros():
    from kinema4d_ros.core.errors import SetupError
    from kinema4d_ros.ros.portable.build import ensure_ros

    try:
        ensure_ros()
    except SetupError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def tiny(data, tmp_path_factory):
    """The conformance models, with their position tables cut down to clips of 9 frames at 240x240."""
    from safetensors.torch import load_file, save_file

    source, folder = data / "conformance", tmp_path_factory.mktemp("tiny")
    (folder / "base").symlink_to(source / "base")
    for variant, name in (("a", "kinema4d_ckpt"), ("b", "kinema4d_pmcond_ckpt")):
        (folder / variant).mkdir()
        lora = "pytorch_lora_weights.safetensors"
        (folder / variant / lora).symlink_to(source / name / lora)
        added = load_file(source / name / "added_weights.safetensors")
        added["arm_pos_emb"] = added["arm_pos_emb"][:, :, :3, :2, :2].contiguous()
        save_file(added, folder / variant / "added_weights.safetensors")
    return folder


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `kinema4d` in this process, and gives its exit status and all that it printed."""
    from kinema4d_ros.cli.main import main

    def run(*arguments):
        monkeypatch.setattr("signal.signal", lambda *_: None)
        monkeypatch.setattr("sys.argv", ["kinema4d", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, "".join(capsys.readouterr())

    return run
