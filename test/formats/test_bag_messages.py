from types import SimpleNamespace

import numpy as np
import pytest
from rosbags.typesys import Stores, get_typestore

from kinema4d_ros import InputError
from kinema4d_ros.formats.bag_messages import deserialize

KIND = "trajectory_msgs/msg/JointTrajectory"


@pytest.mark.parametrize("encoding", ["cdr", "ros1"])
def test_a_plan_is_refused_at_its_first_point_too_many(encoding):
    store = get_typestore(Stores.ROS2_JAZZY if encoding == "cdr" else Stores.ROS1_NOETIC)
    reader = SimpleNamespace(typestore=store, deserialize=getattr(store, f"deserialize_{encoding}"))
    types, none = store.types, np.zeros(0)
    stamp, duration = (types[f"builtin_interfaces/msg/{name}"](0, 0) for name in ("Time", "Duration"))
    header = types["std_msgs/msg/Header"](*([0] if encoding == "ros1" else []), stamp, "")
    point = types[f"{KIND}Point"](np.ones(1), none, none, none, duration)

    def serialized(points):
        return getattr(store, f"serialize_{encoding}")(types[KIND](header, ["x"], [point] * points), KIND)

    with pytest.raises(InputError, match="20,001 points or more"):
        deserialize(reader, serialized(21_000), KIND)
    assert len(deserialize(reader, serialized(20_000), KIND).points) == 20_000
