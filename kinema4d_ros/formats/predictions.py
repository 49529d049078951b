"""Writes `prediction.npz` a frame at a time, and reads it back for the audit."""

import json
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from kinema4d_ros.audit.links import LinkPoseEstimator, PlannedRobot
from kinema4d_ros.audit.mechanisms.criteria import Audit
from kinema4d_ros.audit.mechanisms.mechanism import Mechanism
from kinema4d_ros.core.atomic import atomic_path
from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.text import errors_in_file
from kinema4d_ros.geometry.camera import Camera
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.prediction.measures import FrameMeasures
from kinema4d_ros.prediction.world_model import Frame, Prediction

FORMAT = "kinema4d.prediction/1"
_PER_FRAME_ARRAYS = ("rgb", "points", "robot_points", "robot_mask", "robot_parts")


@contextmanager
def prediction_writer(
    path: Path, prediction: Prediction, planned: PlannedRobot
) -> Iterator[Callable[[Frame], None]]:
    """Yield a function that takes each frame. A zip takes one member at a time, so they wait on disk."""
    metadata = {
        "format": FORMAT,
        "times": prediction.times,
        "camera_matrix": prediction.camera.matrix,
        "base_T_optical": planned.base_T_optical,
        "link_names": planned.link_names,
        "joint_names": planned.joint_names,
        "joint_states": planned.states,
        "audit": json.dumps(prediction.audit and prediction.audit.to_dict()),
    }
    with ExitStack() as stack:
        spools = {
            name: stack.enter_context(tempfile.TemporaryFile(dir=path.parent)) for name in _PER_FRAME_ARRAYS
        }

        def append(frame: Frame) -> None:
            for name, spool in spools.items():
                image = getattr(frame, name)
                if not spool.tell():
                    shape = (len(prediction.times), *image.shape)
                    header = {"descr": image.dtype.str, "fortran_order": False, "shape": shape}
                    np.lib.format.write_array_header_1_0(spool, header)
                spool.write(image.tobytes())

        yield append
        scratch = stack.enter_context(atomic_path(path))
        archive = stack.enter_context(zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1))
        for name, value in metadata.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, np.array(value))
        for name, spool in spools.items():
            spool.seek(0)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                shutil.copyfileobj(spool, member, 1 << 22)


def is_prediction(path: Path) -> bool:
    """Return whether the file is a saved prediction, of any version."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return "robot_points.npy" in archive.namelist()


def audit_prediction(path: Path, mechanism: Mechanism) -> tuple[FrameMeasures, Audit, dict[str, Any] | None]:
    """Audit the robot again from the saved frames.

    Returns its measures, its six criteria, and the audit that the prediction got when it was made.
    """
    with errors_in_file(path):
        try:
            with np.load(path, allow_pickle=False) as file, ExitStack() as stack:
                if (found := str(file["format"])) != FORMAT:
                    raise InputError(f"It has the format {found}, not {FORMAT}: upgrade.")
                joints, links = (tuple(file[name].tolist()) for name in ("joint_names", "link_names"))
                planned = PlannedRobot(
                    file["times"], joints, file["joint_states"], links, file["base_T_optical"]
                )
                names = ("points", "robot_points", "robot_parts")
                reader = None
                members = [stack.enter_context(file.zip.open(f"{name}.npy")) for name in names]
                for frame in zip(*map(_frames_of, members), strict=True):
                    camera = Camera.from_matrix(file["camera_matrix"], *frame[2].shape[::-1])
                    reader = reader or LinkPoseEstimator(mechanism, planned, camera.every(2))
                    reader.add(*(image[::2, ::2] for image in frame))
                stored = json.loads(str(file["audit"]))
        except (OSError, EOFError, KeyError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"It is damaged or incomplete ({error}): predict it again.") from error
        if reader is None or (result := reader.result())[1] is None:
            raise InputError("No link of this URDF is in view in half of its frames: check --urdf.")
        return result[0], result[1], stored


def _frames_of(member: IO[bytes]) -> Iterator[Array]:
    np.lib.format.read_magic(member)
    shape, _, dtype = np.lib.format.read_array_header_1_0(member)
    for _ in range(shape[0]):
        yield np.frombuffer(member.read(dtype.itemsize * int(np.prod(shape[1:]))), dtype).reshape(shape[1:])
