"""Builds coloured PointCloud2 messages, through sensor_msgs_py where it is installed."""

import array

import numpy as np
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header

from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.messages.images import CLOUD_FIELDS, packed_cloud

_FIELDS = [
    PointField(name=name, offset=4 * index, datatype=PointField.FLOAT32, count=1)
    for index, name in enumerate(CLOUD_FIELDS)
]
_POINT = np.dtype([(name, "<f4") for name in CLOUD_FIELDS])


def _numpy_cloud(header: Header, fields: list[PointField], points: Array) -> PointCloud2:
    cloud = PointCloud2(header=header, fields=fields, point_step=points.itemsize)
    cloud.data = array.array("B", points.tobytes())
    return cloud


try:
    from sensor_msgs_py.point_cloud2 import create_cloud
except ImportError:
    create_cloud = _numpy_cloud


def cloud_message(header: Header, points: Array, rgb: Array) -> PointCloud2:
    """Return a cloud of points [H, W, 3] (m, NaN where empty) and their colours."""
    height, width = points.shape[:2]
    cloud = create_cloud(header, _FIELDS, packed_cloud(points, rgb).view(_POINT).reshape(-1))
    cloud.height, cloud.width, cloud.row_step, cloud.is_dense = height, width, width * _POINT.itemsize, False
    return cloud


def places_message(header: Header, points: Array, rgb: tuple[int, int, int]) -> PointCloud2:
    """Return an unorganised cloud of points [N, 3] (m), all of one colour."""
    return cloud_message(header, points[None], np.full((1, len(points), 3), rgb, np.uint8))
