"""Kernels of an install that cannot be written to. A file in each folder's place stops root as well."""

import os
import subprocess
import sys

import pytest

MODULE = """from kinema4d_ros.geometry.compiled import kernel

@kernel
def double(x):
    return 2 * x

print(double(21), sum(double.stats.cache_hits.values()))
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "module.py").write_text(MODULE)
    (tmp_path / "__pycache__").touch()
    (tmp_path / "tmp").mkdir()
    environment = {k: v for k, v in os.environ.items() if k not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    environment |= {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path / "tmp")}
    return lambda: subprocess.check_output([sys.executable, tmp_path / "module.py"], env=environment).split()


@pytest.mark.parametrize("place", ["home", "tmp"])
@pytest.mark.lengthy
def test_a_read_only_install_caches_elsewhere(tmp_path, run, place):
    if place == "tmp":
        (tmp_path / "home").touch()
    assert [run(), run()] == [[b"42", b"0"], [b"42", b"1"]]
    assert list((tmp_path / place).rglob("*.nbc"))


def test_a_cache_that_others_could_write_to_is_not_used(tmp_path, run):
    (tmp_path / "home").touch()
    (shared := tmp_path / "tmp" / f"kinema4d_ros-kernels-{os.geteuid()}").mkdir()
    shared.chmod(0o777)
    assert run() == [b"42", b"0"]
    assert not list(shared.iterdir())
