"""Builds image and camera info messages."""

import array

import numpy as np
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from kinema4d_ros.geometry.camera import Camera
from kinema4d_ros.geometry.transforms import Array


def image_message(header: Header, pixels: Array) -> Image:
    """Return an rgb8 image from uint8 [H, W, 3], or a 16UC1 one from uint16 [H, W]."""
    encoding = "rgb8" if pixels.ndim == 3 else "16UC1"
    message = Image(header=header, height=len(pixels), width=pixels.shape[1], encoding=encoding)
    # rclpy checks any other sequence byte by byte.
    message.step, message.data = pixels[0].nbytes, array.array("B", pixels.tobytes())
    return message


def camera_info_message(header: Header, camera: Camera) -> CameraInfo:
    """Return the camera info of an undistorted camera."""
    return CameraInfo(
        header=header,
        width=camera.width,
        height=camera.height,
        distortion_model="plumb_bob",
        d=[0.0] * 5,
        k=camera.matrix.ravel(),
        r=np.eye(3).ravel(),
        p=(camera.matrix @ np.eye(3, 4)).ravel(),
    )
