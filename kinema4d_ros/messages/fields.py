"""Reads the stamps and fields of any message."""

from dataclasses import is_dataclass
from typing import Any

from kinema4d_ros.core import bounds
from kinema4d_ros.core.plan import require_few_points


def nanoseconds(stamp: Any) -> int:
    """Return a stamp as an exact number of nanoseconds."""
    return int(stamp.sec * 10**9 + stamp.nanosec)


def stamp_of(message: Any) -> int:
    """Return the stamp (ns) of a message's header."""
    return nanoseconds(message.header.stamp)


def frame_of(message: Any) -> str:
    """Return the TF frame of a message's header, without ROS 1's leading slash."""
    return str(message.header.frame_id.lstrip("/"))


def staleness(topic: str, age: int, max_age: float) -> list[str]:
    """Return a sentence if the `age` (ns) of a topic's newest stamp is beyond `max_age` (s), either way."""
    if abs(seconds := age / 1e9) <= max_age:
        return []
    advice = "has it stopped?" if 0 < seconds < 600 else "check use_sim_time and the clocks."
    when = f"{seconds:.1f} s old" if seconds > 0 else f"{-seconds:.1f} s in the future"
    return [f"The newest {topic} is stamped {when}: {advice}"]


def fields_of(value: Any) -> Any:
    """Convert a message to nested mappings and lists, as it would be read from a file."""
    if hasattr(value, "joint_names") and hasattr(value, "points"):
        require_few_points(len(value.points))
    if hasattr(value, "triangles"):
        bounds.require_at_most(
            len(value.triangles), bounds.TRIANGLES, "A mesh has {} triangles", "simplify it"
        )
    if hasattr(value, "get_fields_and_field_types"):
        return {name: fields_of(getattr(value, name)) for name in value.get_fields_and_field_types()}
    if is_dataclass(value):  # a bag's, which also holds its type's name and constants
        return {name: fields_of(item) for name, item in vars(value).items() if name[0].islower()}
    if hasattr(value, "tolist"):
        return value.tolist()
    return [fields_of(item) for item in value] if isinstance(value, list | tuple) else value
