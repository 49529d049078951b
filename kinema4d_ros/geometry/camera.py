"""Models a pinhole camera, undistorts a real camera's images to fit it, and registers colour to depth."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from kinema4d_ros.core.bounds import require_image_size
from kinema4d_ros.core.errors import InputError
from kinema4d_ros.geometry.transforms import Array

_FAR_M = 10.0
_GREY = (128, 128, 128)


@dataclass(frozen=True)
class Camera:
    """Holds the image size and intrinsics in pixels. The optical frame has x right, y down and z forward."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float

    def __post_init__(self) -> None:
        require_image_size(self.width, self.height)
        if not (np.isfinite(self.intrinsics).all() and min(self.fx, self.fy, *self.shape) > 0):
            raise InputError(
                f"The camera is not calibrated ({self.width}x{self.height}, fx={self.fx}, "
                f"fy={self.fy}): calibrate it, or give the camera info that its driver publishes."
            )

    @classmethod
    def from_matrix(cls, matrix: Array, width: int, height: int) -> "Camera":
        """Build a camera from the intrinsic matrix K, as 3x3 or nine numbers."""
        fx, _, cx, _, fy, cy = (float(value) for value in np.ravel(matrix)[:6])
        return cls(int(width), int(height), fx, fy, cx, cy)

    @property
    def shape(self) -> tuple[int, int]:
        """Return (rows, columns)."""
        return self.height, self.width

    @property
    def intrinsics(self) -> Array:
        """Return (fx, fy, cx, cy)."""
        return np.array([self.fx, self.fy, self.cx, self.cy], dtype=np.float64)

    @property
    def matrix(self) -> Array:
        """Return the intrinsic matrix K [3, 3]."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], dtype=np.float64)

    @cached_property
    def rays(self) -> Array:
        """Return the point at z = 1 on each pixel's ray, [H, W, 3]."""
        rays = np.ones((*self.shape, 3), dtype=np.float32)
        rays[..., 0] = (np.arange(self.width) - self.cx) / self.fx
        rays[..., 1] = ((np.arange(self.height) - self.cy) / self.fy)[:, None]
        return rays

    def at_most(self, width: int) -> "Camera":
        """Return the same view on a grid no wider than `width`."""
        if self.width <= width:
            return self
        height = max(round(self.height * width / self.width), 1)
        scale_x, scale_y = width / self.width, height / self.height
        cx, cy = (self.cx + 0.5) * scale_x - 0.5, (self.cy + 0.5) * scale_y - 0.5
        return Camera(width, height, self.fx * scale_x, self.fy * scale_y, cx, cy)

    def every(self, step: int) -> "Camera":
        """Return the camera of `image[::step, ::step]`."""
        return Camera(-(-self.width // step), -(-self.height // step), *(self.intrinsics / step).tolist())

    def pixels(self, points: Array) -> tuple[Array, Array, Array]:
        """Project optical-frame points [..., 3] to the nearest row and column, and say which are in view."""
        z = np.maximum(points[..., 2], 1e-6)
        row = np.rint(points[..., 1] / z * self.fy + self.cy)
        column = np.rint(points[..., 0] / z * self.fx + self.cx)
        nearest_row = np.clip(row, 0, self.height - 1)
        nearest_column = np.clip(column, 0, self.width - 1)
        in_view = (points[..., 2] > 0) & (row == nearest_row) & (column == nearest_column)
        return nearest_row.astype(np.intp), nearest_column.astype(np.intp), in_view

    def resample(self, image: Array) -> Array:
        """Resample an image of the same view to this grid, by nearest pixel: depth and labels do not mix."""
        rows = ((np.arange(self.height) + 0.5) * image.shape[0] / self.height).astype(int)
        columns = ((np.arange(self.width) + 0.5) * image.shape[1] / self.width).astype(int)
        return image[rows[:, None], columns]


def undistort(
    color: Array, depth: Array, camera: Camera, model: str, coefficients: Sequence[float]
) -> tuple[Array, Array]:
    """Return colour and depth as an ideal `camera` would see them.

    `model` is the distortion model's name in CameraInfo.
    """
    return (
        undistort_color(color, camera, model, coefficients),
        undistort_depth(depth, camera, model, coefficients),
    )


def undistort_color(color: Array, camera: Camera, model: str, coefficients: Sequence[float]) -> Array:
    """Undistort a colour image [H, W, 3], by linear interpolation."""
    sources = _distorted_pixels(camera, model, tuple(coefficients))
    return color if sources is None else cv2.remap(color, *sources, cv2.INTER_LINEAR)


def undistort_depth(depth: Array, camera: Camera, model: str, coefficients: Sequence[float]) -> Array:
    """Undistort a depth image [H, W], by nearest pixel: a blend of two depths is no reading."""
    sources = _distorted_pixels(camera, model, tuple(coefficients))
    return depth if sources is None else cv2.remap(depth, *sources, cv2.INTER_NEAREST)


def register_color(
    color: Array, color_camera: Camera, color_T_depth: Array, depth: Array, depth_camera: Camera
) -> Array:
    """Return colour [H, W, 3] on the grid of `depth` [H, W] (m), and grey where its camera does not look.

    `color_T_depth` joins the two optical frames. A pixel without a reading is taken to be far away.
    """
    z = np.where((depth > 0) & (depth < _FAR_M), depth, _FAR_M).astype(np.float32)
    projection = color_camera.matrix @ color_T_depth[:3]
    projected = cv2.transform(depth_camera.rays * z[..., None], projection)
    in_front = projected[..., 2] > 0
    columns, rows = (
        np.divide(projected[..., axis], projected[..., 2], out=np.full_like(z, -2), where=in_front)
        for axis in (0, 1)
    )
    return cv2.remap(color, columns, rows, cv2.INTER_LINEAR, borderValue=_GREY)


@lru_cache(maxsize=8)
def _distorted_pixels(
    camera: Camera, model: str, coefficients: tuple[float, ...]
) -> tuple[Array, Array] | None:
    """Return the column and the row [H, W] at which each ideal pixel is seen; None without distortion."""
    values = np.asarray(coefficients, dtype=np.float64)
    fisheye = model in ("equidistant", "fisheye")
    if not values.any() and not fisheye:
        return None
    counts = {"plumb_bob": (4, 5, 8), "rational_polynomial": (5, 8, 12, 14)}
    if len(values) not in ((4,) if fisheye else counts.get(model, ())) or np.isnan(values).any():
        raise InputError(
            f"Cannot undistort the model '{model}' with the coefficients {values.tolist()}: use "
            "plumb_bob, rational_polynomial or equidistant, or give rectified images."
        )
    build = cv2.fisheye.initUndistortRectifyMap if fisheye else cv2.initUndistortRectifyMap
    size = (camera.width, camera.height)
    columns, rows = build(camera.matrix, values, np.eye(3), camera.matrix, size, cv2.CV_32FC1)
    return columns, rows
