"""TF look-ups: by tf2_ros where it is installed, and by NumPy where it is not."""

import importlib.util

from geometry_msgs.msg import TransformStamped
from rclpy.time import Time
from scipy.spatial.transform import Rotation

from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.messages.transforms import NumpyTransforms, Transforms, pose_of
from kinema4d_ros.ros.conversion.messages import header


def transform_message(stamp: int, parent: str, child: str, parent_T_child: Array) -> TransformStamped:
    """One edge of the TF tree."""
    message = TransformStamped(header=header(stamp, parent), child_frame_id=child)
    shift, turn = message.transform.translation, message.transform.rotation
    shift.x, shift.y, shift.z = parent_T_child[:3, 3].tolist()
    turn.x, turn.y, turn.z, turn.w = Rotation.from_matrix(parent_T_child[:3, :3]).as_quat().tolist()
    return message


def new_transforms() -> Transforms:
    """The best implementation on this machine."""
    return Tf2Transforms() if importlib.util.find_spec("tf2_ros") else NumpyTransforms()


class Tf2Transforms:
    """The real tf2 buffer."""

    def __init__(self) -> None:
        import tf2_ros

        self._buffer, self._error = tf2_ros.Buffer(), tf2_ros.TransformException

    def add(self, message: TransformStamped, static: bool) -> None:
        """Record one edge."""
        (self._buffer.set_transform_static if static else self._buffer.set_transform)(message, "tf")

    def lookup(self, target: str, source: str, stamp: int) -> Array:
        """See `Transforms`."""
        try:
            return pose_of(self._buffer.lookup_transform(target, source, Time(nanoseconds=stamp)))
        except self._error as error:
            raise LookupError(str(error)) from error
