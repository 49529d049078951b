"""The predictor's parameters: declared with their descriptions, and validated when set."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from kinema4d_ros.errors import InputError
from kinema4d_ros.models.options import VIDEO_HELP, VideoOptions
from kinema4d_ros.settings import Settings

_DECLARED: dict[str, tuple[Any, str]] = {
    "model": ("compact", "compact, kinema4d, or either model's folder or hub name."),
    "refine": (
        False,
        "Answer with the compact model at once, and ask `model` only where it can add something.",
    ),
    **{name: (getattr(VideoOptions, name), text) for name, text in VIDEO_HELP.items()},
    "use_depth": (True, "Without depth the Kinema4D model still predicts, but no plan is safe."),
    "samples": (8, "How many outcomes the compact model draws."),
    "robot_description": ("", "The URDF; if empty, it is read from the topic."),
    "robot_description_semantic": ("", "The SRDF; if empty, it is read from the topic, if there is one."),
    "allow_contact": (Settings.allow_contact, "Touching and pushing a loose object does not block."),
    "seed": (Settings.seed, "The same seed gives the same prediction."),
    "contact_margin": (Settings.contact_margin, "Nearer than this (m) to a measured point is contact."),
    "risk_threshold": (Settings.risk_threshold, "The share of samples from which a topple or fall blocks."),
    "workspace": (None, "Where unseen space matters: x, y, z low, then high (m, base frame)."),
    "up": (None, "x, y, z against gravity, in the base frame; estimated if not set."),
    "optical_frame": ("", "The camera's z-forward frame, if the images' frame_id is another."),
    "max_input_age": (1.0, "Older images and joint states (s) make the verdict unknown."),
    "cloud_stride": (2, "Published clouds keep every n-th row and column."),
}
_READ_AT_START = (
    "model",
    "refine",
    *VIDEO_HELP,
    "use_depth",
    "samples",
    "robot_description",
    "robot_description_semantic",
)


@dataclass(frozen=True)
class Values:
    """One consistent reading of the parameters."""

    settings: Settings
    video: VideoOptions
    model: str
    refine: bool
    use_depth: bool
    samples: int
    robot_description: str
    robot_description_semantic: str
    optical_frame: str
    max_input_age: float
    cloud_stride: int


class Parameters:
    """`values` always holds the last valid set."""

    def __init__(self, node: Node) -> None:
        self._raw = {}
        for name, (default, text) in _DECLARED.items():
            # Dynamic typing lets people write 1 for 1.0; `_validated` checks the types instead.
            about = ParameterDescriptor(
                description=text, dynamic_typing=True, read_only=name in _READ_AT_START
            )
            self._raw[name] = node.declare_parameter(name, default, about).value
        self.values = _validated(self._raw)
        node.add_on_set_parameters_callback(self._on_set)

    def _on_set(self, changes: list[Parameter]) -> SetParametersResult:
        raw = self._raw | {change.name: change.value for change in changes if change.name in _DECLARED}
        try:
            self.values, self._raw = _validated(raw), raw
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)


def _validated(raw: Mapping[str, Any]) -> Values:
    values: dict[str, Any] = {}
    for name, (default, _) in _DECLARED.items():
        value = raw[name]
        if default is None:
            try:
                values[name] = tuple(float(number) for number in value or ()) or None
            except (TypeError, ValueError) as error:
                raise InputError(f"The parameter {name} must be a list of numbers, not {value!r}.") from error
        elif type(value) is type(default) or (type(default), type(value)) == (float, int):
            values[name] = type(default)(value)
        else:
            raise InputError(f"The parameter {name} must be of type {type(default).__name__}, not {value!r}.")
    for name in ("samples", "max_input_age", "cloud_stride"):
        if not 0 < values[name] < 1e9:
            raise InputError(f"The parameter {name} must be above zero, and finite.")
    settings = Settings(**{name: values.pop(name) for name in Settings.__annotations__})
    return Values(settings, VideoOptions(**{name: values.pop(name) for name in VIDEO_HELP}), **values)
