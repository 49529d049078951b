"""What `kinema4d predict` saves: the verdict, the prediction, a video and a report."""

import shutil
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from kinema4d_ros.files.atomic import atomic_path, write_text
from kinema4d_ros.files.bag_writing import BAG_NAME, bag_writer
from kinema4d_ros.files.point_view import PointView
from kinema4d_ros.files.report import clearance_chart, player, render_report
from kinema4d_ros.files.video import video_writer
from kinema4d_ros.lookahead import Result
from kinema4d_ros.models.protocol import Frame, Prediction
from kinema4d_ros.safety.clearance import clearance_over_time

PREDICTION_FORMAT = "kinema4d.prediction/1"
_SEQUENCES = ("rgb", "points", "robot_points", "robot_mask")


def save_result(folder: Path, result: Result, with_bag: bool = False) -> None:
    """`verdict.json` is written last, so that it stands only beside files of the same run."""
    arrays, video, figures = folder / "prediction.npz", folder / "preview.mp4", ""
    verdict, prediction, sweep = result.verdict, result.prediction, result.sweep
    shutil.rmtree(folder / BAG_NAME, ignore_errors=True)
    if prediction is None or sweep is None:
        arrays.unlink(missing_ok=True)
        video.unlink(missing_ok=True)
    else:
        scene = sweep.scene
        view = PointView(scene, prediction)
        with ExitStack() as stack:
            takers: list[Callable[[Frame], None]] = [view.add]
            if with_bag:
                takers.append(
                    stack.enter_context(
                        bag_writer(folder, scene.observation, scene.robot.base_frame, prediction.camera)
                    )
                )
            _save_frames(arrays, video, prediction, takers)
        figures = player(video.read_bytes()) + view.html(verdict)
    if sweep is not None:
        figures += clearance_chart(*clearance_over_time(sweep), sweep.settings.contact_margin)
    write_text(folder / "report.html", render_report(verdict, figures))
    write_text(folder / "verdict.json", verdict.to_json() + "\n")


def _save_frames(
    arrays: Path, video: Path, prediction: Prediction, takers: Sequence[Callable[[Frame], None]]
) -> None:
    """One pass over the frames. A zip takes one member at a time, so the sequences wait on disk."""
    times = prediction.times
    with ExitStack() as stack:
        spools = {name: stack.enter_context(tempfile.TemporaryFile(dir=arrays.parent)) for name in _SEQUENCES}
        append = stack.enter_context(video_writer(video, prediction.camera.shape, 1 / (times[1] - times[0])))
        for frame in prediction.frames():
            append(frame.rgb)
            for take in takers:
                take(frame)
            for name, spool in spools.items():
                image = getattr(frame, name)
                if not spool.tell():
                    header = {
                        "descr": image.dtype.str,
                        "fortran_order": False,
                        "shape": (len(times), *image.shape),
                    }
                    np.lib.format.write_array_header_1_0(spool, header)
                spool.write(image.tobytes())
        scratch = stack.enter_context(atomic_path(arrays))
        archive = stack.enter_context(zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1))
        small = {
            "format": np.array(PREDICTION_FORMAT),
            "times": times,
            "camera_matrix": prediction.camera.matrix,
        }
        for name, array in small.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array)
        for name, spool in spools.items():
            spool.seek(0)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                shutil.copyfileobj(spool, member, 1 << 22)
