import json
import os
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "benchmarks"


def figures(script, *arguments):
    return json.loads(subprocess.check_output([sys.executable, FOLDER / script, *arguments]))


def test_the_rasteriser_agrees_with_embree(data):
    result = figures("render_speed.py", data / "kuka_med7_zed2i/00", "--frames", "3")
    assert result["pixels_compared"] > 30_000
    assert result["worst_depth_error_mm"] < 0.1


def test_a_model_trained_by_the_commands_can_be_evaluated(tmp_path):
    small = {"PYTHON": sys.executable, "EPISODES": "3", "STEPS": "3"}
    subprocess.run([FOLDER / "train_compact.sh", tmp_path], env=os.environ | small, check=True)
    result = figures("accuracy.py", "--episodes", "4", "--split", "validation", "--model", tmp_path / "model")
    assert result["static_error_m"] > 0.02


def test_verdict_time_reports_its_stages():
    assert {"scene", "geometry", "model", "total", "frames"} <= set(
        figures("verdict_time.py", "--episodes", "1")
    )
