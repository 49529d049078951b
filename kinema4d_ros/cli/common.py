"""Defines the options and helpers that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kinema4d_ros.core.errors import InputError, require_extra

if TYPE_CHECKING:
    from kinema4d_ros.formats.cases import BagOptions

Model = Annotated[
    str,
    typer.Option(help="`compact`, `kinema4d`, either model's folder or hub name, or package.module:name."),
]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]
AuditLimits = Annotated[str, typer.Option(help="The file from `kinema4d calibrate-audit`.")]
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
    """Validate the flags that describe a bag, and return them as BagOptions."""
    from kinema4d_ros.formats.cases import BagOptions
    from kinema4d_ros.geometry.observation import CAMERA_AXES
    from kinema4d_ros.messages.sensor_buffer import ROLES, SensorOptions

    named = dict(given.partition("=")[::2] for given in topics or ())
    if not all(role in (*ROLES, "plan") and name for role, name in named.items()):
        raise InputError(f"--topic takes ROLE=NAME, with one of the roles {', '.join(ROLES)} and plan.")
    if camera_axes not in CAMERA_AXES:
        raise InputError(f"--camera-axes takes {' or '.join(CAMERA_AXES)}, not '{camera_axes}'.")
    return BagOptions(urdf, named, SensorOptions(optical_frame=optical_frame, camera_axes=camera_axes))


def numbers(text: str, option: str) -> tuple[float, ...] | None:
    """Parse an option's list of numbers. Returns None if it is empty."""
    try:
        return tuple(float(word) for word in text.replace(",", " ").split()) or None
    except ValueError as error:
        raise InputError(f"{option} takes numbers parted by commas, not '{text}'.") from error


def warn(line: str) -> None:
    """Print a line on standard error, so that JSON on standard output stays whole."""
    typer.echo(line, err=True)


def require_simulator() -> None:
    """Stop with the way to install MuJoCo, if it is missing."""
    require_extra("sim", "mujoco")
