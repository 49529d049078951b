"""Lists and deserialises a bag's messages, and stops part way through one that is past a limit.

rosbags makes an object of every point in a plan, at ten times its size in the bag. So the points are
counted as they are made.
"""

import itertools
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from typing import Any

from kinema4d_ros.core import bounds

_PLAN_LIMIT = (bounds.PLAN_POINTS, "The plan has {} points or more", "split it, or resample it")
# For each type: how many one message may hold, what to say of more, and the fix.
_LIMITS = {
    "trajectory_msgs/msg/JointTrajectoryPoint": _PLAN_LIMIT,
    "trajectory_msgs/msg/MultiDOFJointTrajectoryPoint": _PLAN_LIMIT,
    "shape_msgs/msg/MeshTriangle": (
        bounds.TRIANGLES,
        "The planning scene has {} triangles or more",
        "simplify its meshes",
    ),
}
_MIN_COUNTED_BYTES = 8 * bounds.PLAN_POINTS  # a smaller message cannot pass any limit


def topics_of_type(reader: Any, *kinds: str) -> list[str]:
    """Return the topics that have messages of these types, named without their package; but not our own."""
    found = {
        connection.topic
        for connection in reader.connections
        if connection.msgtype.rpartition("/")[2] in kinds and connection.msgcount
    }
    return sorted(name for name in found if "kinema4d/" not in name)


def messages_on(reader: Any, topics: Sequence[str]) -> Generator[tuple[str, int, Any], None, None]:
    """Yield each message of these topics, after its topic and the time (ns) at which it was recorded."""
    if connections := [candidate for candidate in reader.connections if candidate.topic in topics]:
        for connection, recorded, data in reader.messages(connections):
            yield connection.topic, recorded, deserialize(reader, data, connection.msgtype)


def deserialize(reader: Any, data: bytes, message_type: str) -> Any:
    """Do as `reader.deserialize` does, for one of rosbags' `AnyReader`s."""
    if len(data) < _MIN_COUNTED_BYTES:
        return reader.deserialize(data, message_type)
    store = reader.typestore
    definitions = {name: store.get_msgdef(name) for name in _LIMITS if name in store.fielddefs}
    for name, definition in definitions.items():
        store.cache[name] = replace(definition, cls=_counting(definition.cls, *_LIMITS[name]))
    try:
        return reader.deserialize(memoryview(data), message_type)  # rosbags would copy bytes once more
    finally:
        store.cache.update(definitions)


def _counting(make: Callable[..., Any], bound: int, what: str, fix: str) -> Callable[..., Any]:
    made = itertools.count(1)

    def make_and_count(*fields: Any) -> Any:
        bounds.require_at_most(next(made), bound, what, fix)
        return make(*fields)

    return make_and_count
