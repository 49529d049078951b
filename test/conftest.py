import gc
import os
import platform
import random
import socket
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import settings


def _claim_ros_domain():
    """A domain that no other run on this machine has, and the socket whose name reserves it."""
    claim = socket.socket(socket.AF_UNIX)
    for domain in random.sample(range(1, 20), 19):  # the demo picks from 20 upwards
        with suppress(OSError):
            claim.bind(f"\0kinema4d_ros-tests-{domain}")
            return str(domain), claim
    raise pytest.UsageError("Every ROS domain from 1 to 19 is taken by another test process.")


os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_DOMAIN_ID"], _DOMAIN_CLAIM = _claim_ros_domain()

DATA = Path(__file__).parents[2] / "shared" / "data"
EXCUSES = ("needs a full ROS install", "needs a GPU")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--shuffle", type=int, metavar="SEED", help="run the files, and the tests of each, in a random order"
    )


def pytest_configure(config):
    config.option.loadscopereorder = False  # xdist would start with the files that have the most tests


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Importing makes millions of lasting objects, which the garbage collector need not walk."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Long files go first, so that the workers end together. A file stays whole, for its fixtures' sake."""
    files = {}
    for item in items:
        files.setdefault(item.path, []).append(item)
    groups = list(files.values())
    if (seed := config.getoption("shuffle")) is not None:
        rng = random.Random(seed)
        for group in (*groups, groups):
            rng.shuffle(group)
        for group in groups:
            group.sort(key=lambda test: test.parent.nodeid)  # a class stays whole too
    else:
        groups.sort(key=_brevity)
    items[:] = [item for group in groups for item in group]


def _brevity(tests):
    """Tests over DDS spend the longest waiting."""
    return tests[0].path.parent.name != "ros", not any(test.get_closest_marker("lengthy") for test in tests)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI a skip would hide a broken set-up."""
    report = yield
    strict = os.environ.get("CI") and platform.machine() == "x86_64" and DATA.is_dir()
    if strict and report.skipped and not any(need in str(report.longrepr) for need in EXCUSES):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def _same_ros_domain(monkeypatch):
    """The demo's cell moves the process that runs it to another domain."""
    monkeypatch.setenv("ROS_DOMAIN_ID", os.environ["ROS_DOMAIN_ID"])


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("the real captures are not in ../shared/data")
    return DATA


@pytest.fixture(scope="session")
def model():
    from kinema4d_ros import load_model

    return load_model()


@pytest.fixture(scope="session")
def kuka(data):
    """The robot, and the observation of each of its five poses."""
    from kinema4d_ros import read_capture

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
def quick_vae():
    """Torch gives the real VAE's convolutions to oneDNN, but a narrow one's to a far slower routine."""
    import torch
    from diffusers.models.autoencoders.autoencoder_kl_wan import WanCausalConv3d

    def convolve(layer, video, weight, bias):
        if not (video.is_cpu and video.dtype == torch.float32 and torch.backends.mkldnn.is_available()):
            return torch.nn.Conv3d._conv_forward(layer, video, weight, bias)
        return torch.mkldnn_convolution(
            video, weight, bias, layer.padding, layer.stride, layer.dilation, layer.groups
        )

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(WanCausalConv3d, "_conv_forward", convolve)
        yield


@pytest.fixture(scope="session")
def tiny(data, quick_vae, tmp_path_factory):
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
