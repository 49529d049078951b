import json
import os
import threading
from pathlib import Path

import pytest

from kinema4d_ros.core.errors import SetupError
from kinema4d_ros.ros.portable import build

HASHES = dict(
    line.split() for line in Path(__file__).with_name("jazzy_type_hashes.txt").read_text().splitlines()
)


@pytest.mark.parametrize("name", HASHES)
def test_a_generated_type_has_jazzys_hash(ros, name):
    files = [Path(prefix) / "share" / f"{name}.json" for prefix in os.environ["AMENT_PREFIX_PATH"].split(":")]
    hashes = json.loads(next(file for file in files if file.exists()).read_text())["type_hashes"]
    assert {"type_name": name, "hash_string": f"RIHS01_{HASHES[name]}"} in hashes


def test_an_interrupted_build_starts_again_and_rivals_build_once(tmp_path, monkeypatch):
    builds = []

    def generate(prefix, scratch):
        builds.append(scratch)
        (scratch / "install/lib").mkdir(parents=True)
        (scratch / "install/lib/types.so").write_text(f"build {len(builds)}")
        if len(builds) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(build, "_generate", generate)
    with pytest.raises(KeyboardInterrupt):
        build.ensure_interfaces(tmp_path)
    assert not (tmp_path / "lib").exists()
    rivals = [threading.Thread(target=build.ensure_interfaces, args=[tmp_path]) for _ in range(4)]
    for act in (threading.Thread.start, threading.Thread.join):
        list(map(act, rivals))
    assert (len(builds), (tmp_path / "lib/types.so").read_text()) == (2, "build 2")


def test_a_missing_compiler_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(SetupError, match="no-such-compiler"):
        build.ensure_interfaces(tmp_path)
