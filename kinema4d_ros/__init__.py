"""See what a robot's planned motion will do to the scene before it moves."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"
__all__ = [
    "Client",
    "ExecutionError",
    "InputError",
    "Kinema4DError",
    "Settings",
    "Verdict",
    "VideoOptions",
    "check_plan",
    "effective_inertia",
    "load_model",
    "read_capture",
    "read_plan",
    "read_planning_scene",
    "velocity_reversal",
]

if TYPE_CHECKING:
    from kinema4d_ros.audit.mechanisms.probes import effective_inertia, velocity_reversal
    from kinema4d_ros.core.errors import ExecutionError, InputError, Kinema4DError
    from kinema4d_ros.core.settings import Settings
    from kinema4d_ros.core.verdict import Verdict
    from kinema4d_ros.formats.captures import read_capture
    from kinema4d_ros.formats.planning_scenes import read_planning_scene
    from kinema4d_ros.formats.plans import read_plan
    from kinema4d_ros.models.options import VideoOptions
    from kinema4d_ros.models.registry import load_model
    from kinema4d_ros.pipeline.pipeline import check_plan
    from kinema4d_ros.ros.client import Client

_HOMES = {
    "Client": "ros.client",
    "ExecutionError": "core.errors",
    "Verdict": "core.verdict",
    "InputError": "core.errors",
    "Kinema4DError": "core.errors",
    "Settings": "core.settings",
    "VideoOptions": "models.options",
    "check_plan": "pipeline.pipeline",
    "effective_inertia": "audit.mechanisms.probes",
    "velocity_reversal": "audit.mechanisms.probes",
    "load_model": "models.registry",
    "read_capture": "formats.captures",
    "read_planning_scene": "formats.planning_scenes",
    "read_plan": "formats.plans",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without the heavy libraries."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "Client":
        import_module(f"{__name__}.ros.portable.build").ensure_ros()
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
