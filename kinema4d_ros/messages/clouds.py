"""Reads an organised PointCloud2 as the depth image that it was made from."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kinema4d_ros.core.bounds import require_image_size
from kinema4d_ros.core.errors import InputError
from kinema4d_ros.geometry.camera import Camera
from kinema4d_ros.geometry.observation import CAMERA_AXES, MAX_DEPTH_M
from kinema4d_ros.geometry.transforms import Array

_FLOAT_TYPES = {7: "f4", 8: "f8"}  # by PointField's datatype
_COLOR_FIELDS = ("rgb", "rgba")
_FITTED_COLUMNS = 80
_MIN_FITTED_POINTS = 50
_MAX_DISTORTION_SHARE = 0.05  # of the width, by which the typical point may miss its pixel
_PIXEL_RADIUS = 0.5


def is_cloud(message: Any) -> bool:
    """Return whether the message is a PointCloud2."""
    return hasattr(message, "point_step")


def is_organised(cloud: Any) -> bool:
    """Return whether a PointCloud2 has rows and columns."""
    return bool(min(cloud.height, cloud.width) > 1)


def has_colors(cloud: Any) -> bool:
    """Return whether a PointCloud2 has PCL's packed colour."""
    return any(one.name in _COLOR_FIELDS for one in cloud.fields)


def coordinates_of(cloud: Any) -> list[Array]:
    """Return x, y and z [H, W] (m) of an organised cloud, as views of its bytes."""
    if not is_organised(cloud):
        raise InputError(
            f"The point cloud is unorganised ({cloud.width}x{cloud.height}), so it does not say which rays "
            "were free: use the camera's depth image, or an organised cloud (RealSense: "
            "pointcloud.ordered_pc:=true)."
        )
    require_image_size(cloud.width, cloud.height)
    fields = {one.name: one for one in cloud.fields if one.datatype in _FLOAT_TYPES}
    if not fields.keys() >= {"x", "y", "z"}:
        raise InputError("The point cloud lacks floating-point fields x, y and z: check its publisher.")
    return [_field(cloud, fields[name].offset, _FLOAT_TYPES[fields[name].datatype]) for name in "xyz"]


@dataclass(frozen=True, eq=False)
class CloudImage:
    """Holds a cloud as `depth` [H, W] (m) and any `color` [H, W, 3] on the grid of `camera`.

    `axes` says which of the CAMERA_AXES the cloud's frame has.
    """

    depth: Array
    color: Array | None
    camera: Camera
    axes: str


class CloudProjector:
    """Projects the clouds of one camera onto a pinhole grid, which it fits to them by least squares.

    The grid is kept while it fits, so that the images of a stream can be compared pixel by pixel.
    """

    def __init__(self) -> None:
        self._kept: _Grid | None = None

    def image_of(self, cloud: Any) -> CloudImage:
        """Return the cloud as an image. Where distortion gives a pixel two points, the nearer wins."""
        coordinates = coordinates_of(cloud)
        grid = self._grid_for(coordinates)
        camera, points = grid.camera, _optical(coordinates, grid.axes)
        has_reading = _has_reading(points)
        points = points[has_reading]
        rows, columns, in_view = camera.pixels(points)
        pixels, z = rows * camera.width + columns, np.where(in_view, points[:, 2], np.inf)
        depth = np.full(camera.height * camera.width, np.inf, np.float32)
        np.minimum.at(depth, pixels, z)
        color = None
        if (rgb := _colors(cloud)) is not None:
            color, is_nearest = np.zeros((*camera.shape, 3), np.uint8), depth[pixels] == z
            color[rows[is_nearest], columns[is_nearest]] = rgb[has_reading][is_nearest]
        depth[np.isinf(depth)] = np.nan
        return CloudImage(depth.reshape(camera.shape), color, camera, grid.axes)

    def _grid_for(self, coordinates: list[Array]) -> "_Grid":
        fits = [grid for axes in CAMERA_AXES if (grid := _fitted(coordinates, axes))]
        best = min(fits, key=lambda grid: grid.error(coordinates), default=None)
        kept, shape = self._kept, coordinates[0].shape
        if kept is not None and kept.cloud_shape == shape:
            allowed = _PIXEL_RADIUS + (2 * best.error(coordinates) if best else 0)
            if kept.error(coordinates) <= allowed:
                return kept
        if best is None or best.error(coordinates) > _MAX_DISTORTION_SHARE * shape[1]:
            raise InputError(
                "The point cloud has too few points that lie on one camera's rays: publish it in metres and "
                "in the camera's own frame, or use the depth image."
            )
        self._kept = best
        return best


@dataclass(frozen=True)
class _Grid:
    """Holds a `camera` that is `margin` pixels larger on each side than the cloud, to keep every point."""

    camera: Camera
    axes: str
    cloud_shape: tuple[int, ...]
    margin: int

    def error(self, coordinates: list[Array]) -> float:
        """Return the median distance (pixels) of the cloud's points from their own pixels."""
        slopes, pixels = _samples(coordinates, self.axes)
        intrinsics = self.camera.intrinsics
        gaps = slopes * intrinsics[:2] + intrinsics[2:] - self.margin - pixels
        return float(np.median(np.linalg.norm(gaps, axis=1))) if len(gaps) else 0.0


def _fitted(coordinates: list[Array], axes: str) -> _Grid | None:
    """Return the pinhole camera with these axes that best explains the cloud, if there is one."""
    slopes, pixels = _samples(coordinates, axes)
    if len(slopes) < _MIN_FITTED_POINTS:
        return None
    centred = slopes - slopes.mean(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        focal = (centred * pixels).sum(axis=0) / (centred**2).sum(axis=0)
    if not (np.isfinite(focal) & (focal > 0)).all():
        return None
    centre = pixels.mean(axis=0) - focal * slopes.mean(axis=0)
    height, width = coordinates[0].shape
    worst = float(np.abs(slopes * focal + centre - pixels).max())
    # The corners, where distortion is worst, lie beyond the outermost samples.
    margin = 0 if worst < _PIXEL_RADIUS else min(round(2 * worst), width // 4)
    camera = Camera(width + 2 * margin, height + 2 * margin, *focal.tolist(), *(centre + margin).tolist())
    return _Grid(camera, axes, (height, width), margin)


def _samples(coordinates: list[Array], axes: str) -> tuple[Array, Array]:
    """Return (x / z, y / z) [N, 2] of a few thousand points, and their (column, row) [N, 2]."""
    step = max(coordinates[0].shape[1] // _FITTED_COLUMNS, 1)
    points = _optical([values[::step, ::step] for values in coordinates], axes).astype(np.float64)
    rows, columns = np.nonzero(_has_reading(points))
    points = points[rows, columns]
    return points[:, :2] / points[:, 2:], step * np.column_stack([columns, rows])


def _optical(coordinates: list[Array], axes: str) -> Array:
    """Return the points [H, W, 3] in the optical frame."""
    x, y, z = coordinates
    return np.stack([x, y, z] if axes == "optical" else [-y, -z, x], axis=-1).astype(np.float32, copy=False)


def _has_reading(points: Array) -> Array:
    z = points[..., 2]
    return np.asarray((z > 0) & (z < MAX_DEPTH_M) & np.isfinite(points[..., 0]) & np.isfinite(points[..., 1]))


def _colors(cloud: Any) -> Array | None:
    """Return RGB [H, W, 3] from PCL's packed colour, if the cloud has that."""
    for one in cloud.fields:
        if one.name in _COLOR_FIELDS:
            packed = _field(cloud, one.offset, "u4")
            return np.stack([(packed >> shift).astype(np.uint8) for shift in (16, 8, 0)], axis=-1)
    return None


def _field(cloud: Any, offset: int, kind: str) -> Array:
    dtype = np.dtype((">" if cloud.is_bigendian else "<") + kind)
    if (
        offset + dtype.itemsize > cloud.point_step
        or cloud.width * cloud.point_step > cloud.row_step
        or cloud.height * cloud.row_step > len(cloud.data)
    ):
        raise InputError(
            f"A {cloud.width}x{cloud.height} point cloud with point_step {cloud.point_step} and row_step "
            f"{cloud.row_step} came with {len(cloud.data)} bytes: check its publisher."
        )
    strides = cloud.row_step, cloud.point_step
    return np.ndarray((cloud.height, cloud.width), dtype, cloud.data, offset, strides)
