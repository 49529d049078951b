"""What several commands share."""

import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kinema4d_ros.errors import InputError, SetupError

if TYPE_CHECKING:
    from kinema4d_ros.files.cases import BagOptions

Model = Annotated[str, typer.Option(help="`compact`, `kinema4d`, or either model's folder or hub name.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]
Workers = Annotated[int, typer.Option(min=0, help="Processes to use; 0 is one per core.")]
Urdf = Annotated[Path | None, typer.Option(help="For a bag: the URDF or xacro file, if it was not recorded.")]
Topics = Annotated[
    list[str] | None,
    typer.Option(help="ROLE=NAME picks the topic for joints, color, depth, camera_info or plan."),
]
OpticalFrame = Annotated[str, typer.Option(help="The camera's TF frame, if the images name another.")]
CameraAxes = Annotated[str, typer.Option(help="optical, or x_forward if that frame has x forward and z up.")]


def bag_options(
    urdf: Path | None, topics: list[str] | None, optical_frame: str, camera_axes: str
) -> "BagOptions":
    """The options above, validated."""
    from kinema4d_ros.files.cases import BagOptions
    from kinema4d_ros.scene.observation import CAMERA_AXES
    from kinema4d_ros.wire.streams import ROLES, Reading

    named = dict(given.partition("=")[::2] for given in topics or ())
    if not all(role in (*ROLES, "plan") and name for role, name in named.items()):
        raise InputError(f"--topic takes ROLE=NAME, with one of the roles {', '.join(ROLES)} and plan.")
    if camera_axes not in CAMERA_AXES:
        raise InputError(f"--camera-axes takes {' or '.join(CAMERA_AXES)}, not '{camera_axes}'.")
    return BagOptions(urdf, named, Reading(optical_frame=optical_frame, camera_axes=camera_axes))


def require_simulator() -> None:
    """Stop with the way to install MuJoCo, if it is missing."""
    if importlib.util.find_spec("mujoco") is None:
        raise SetupError("The simulator is not installed: install this package with its [sim] extra.")
