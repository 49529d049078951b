import json
import subprocess
import sys
import time
from pathlib import Path

import av
import numpy as np

COMMAND = [sys.executable, "-m", "kinema4d_ros", "demo", "--out"]


def demo_nodes():
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [file] * (b"__ns:=/demo_" in file.read_bytes())
        except OSError:
            continue
    return found


def test_the_demo_predicts_what_then_happens(ros, tmp_path):
    subprocess.run([*COMMAND, str(tmp_path)], check=True, timeout=600)
    assert not demo_nodes()
    clear, knock = (
        json.loads((tmp_path / f"{name}.verdict.json").read_text()) for name in ("clear", "knock_over")
    )
    assert (clear["status"], knock["status"]) == ("safe", "unsafe")
    assert "topple" in {finding["kind"] for finding in knock["findings"] if finding["blocking"]}
    with av.open(str(tmp_path / "demo.mp4")) as video:
        frames = [frame.to_ndarray(format="rgb24")[:-44].astype(int) for frame in video.decode(video=0)]
    for frame, upright in ((frames[0], True), (frames[-1], False)):
        for panel in np.hsplit(frame, 2):
            rows, columns = np.nonzero(panel[..., 1] > panel[..., [0, 2]].max(axis=2) + 30)
            assert (rows.std() > 1.5 * columns.std()) == upright, "the green bottle"


def test_a_killed_demo_leaves_no_node_behind(ros, tmp_path):
    def soon(condition):
        deadline = time.monotonic() + 60
        while not condition() and time.monotonic() < deadline:
            time.sleep(0.2)
        return condition()

    with subprocess.Popen([*COMMAND, str(tmp_path)]) as demo:
        started = soon(lambda: len(demo_nodes()) == 2)
        demo.kill()
    assert started
    assert soon(lambda: not demo_nodes())
