"""Images and camera info, to and from their messages.

NumPy does this everywhere, because Jazzy's cv_bridge fails under NumPy 2.
"""

import array

import cv2
import numpy as np
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from kinema4d_ros.bounds import require_image_size
from kinema4d_ros.errors import InputError
from kinema4d_ros.geometry import Array
from kinema4d_ros.scene.camera import Camera
from kinema4d_ros.scene.observation import depth_in_metres

# Encoding: channels, and OpenCV's conversion to RGB. OpenCV names Bayer patterns from the second row.
_COLOR = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "mono8": (1, cv2.COLOR_GRAY2RGB),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2),
    "bayer_rggb8": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGB2RGB),
}
_DEPTH = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}


def color_of(message: Image) -> Array:
    """RGB [H, W, 3], uint8."""
    if message.encoding not in _COLOR:
        raise InputError(f"The colour encoding '{message.encoding}' is not one of {', '.join(_COLOR)}.")
    channels, conversion = _COLOR[message.encoding]
    pixels = _pixels(message, "u1", channels)
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def depth_of(message: Image) -> Array:
    """Metres [H, W], float32."""
    if message.encoding not in _DEPTH:
        raise InputError(f"The depth encoding '{message.encoding}' is not one of {', '.join(_DEPTH)}.")
    return depth_in_metres(_pixels(message, _DEPTH[message.encoding], 1)[..., 0])


def camera_of(info: CameraInfo) -> Camera:
    """The camera of the images as published: after the region of interest and binning."""
    full, roi = Camera.from_matrix(info.k, info.width, info.height), info.roi
    across, down = max(info.binning_x, 1), max(info.binning_y, 1)
    return Camera(
        *((roi.width or full.width) // across, (roi.height or full.height) // down),
        *(full.fx / across, full.fy / down),
        (full.cx - roi.x_offset + 0.5) / across - 0.5,
        (full.cy - roi.y_offset + 0.5) / down - 0.5,
    )


def image_message(header: Header, pixels: Array) -> Image:
    """rgb8 from uint8 [H, W, 3], or 16UC1 from uint16 [H, W]."""
    encoding = "rgb8" if pixels.ndim == 3 else "16UC1"
    message = Image(header=header, height=len(pixels), width=pixels.shape[1], encoding=encoding)
    # rclpy checks any other sequence byte by byte.
    message.step, message.data = pixels[0].nbytes, array.array("B", pixels.tobytes())
    return message


def camera_info_message(header: Header, camera: Camera) -> CameraInfo:
    """An undistorted camera."""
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


def _pixels(message: Image, kind: str, channels: int) -> Array:
    require_image_size(message.width, message.height)
    dtype = np.dtype((">" if message.is_bigendian else "<") + kind)
    used = message.width * channels * dtype.itemsize
    if not 0 < used <= message.step or not 0 < message.step * message.height <= len(message.data):
        raise InputError(
            f"A {message.width}x{message.height} {message.encoding} image with step {message.step} "
            f"came with {len(message.data)} bytes: check its publisher."
        )
    rows = np.frombuffer(message.data, np.uint8, message.step * message.height).reshape(message.height, -1)
    return rows[:, :used].copy().view(dtype).reshape(message.height, message.width, channels)
