"""Finds the large planes in a depth image by RANSAC, and estimates the up direction from them."""

import numpy as np

from kinema4d_ros.geometry.camera import Camera
from kinema4d_ros.geometry.noise import DepthNoise
from kinema4d_ros.geometry.plane import Plane
from kinema4d_ros.geometry.transforms import Array, unit
from kinema4d_ros.perception.noise import MAX_RANGE_M

MIN_AREA_M2 = 0.04  # the top of a loose box is usually smaller
_TARGET_SAMPLES = 5000
_MAX_PLANES = 8
_RANSAC_HYPOTHESES = 48


def find_planes(
    points: Array, depth: Array, mask: Array, camera: Camera, camera_position: Array, noise: DepthNoise
) -> list[Plane]:
    """Find planes among the base-frame points [H, W, 3] in `mask`, those with most pixels first.

    This is sequential RANSAC, in which one point and its normal make a hypothesis. The best one is refitted
    to its inliers by total least squares, and its points are removed before the next round.
    """
    stride = max(int(np.sqrt(np.count_nonzero(mask) / _TARGET_SAMPLES)), 1)
    normal_radius = max(round(camera.fx / 90), 1)
    rows = np.arange(normal_radius, camera.height - normal_radius, stride)[:, None]
    columns = np.arange(normal_radius, camera.width - normal_radius, stride)
    across = points[rows, columns + normal_radius] - points[rows, columns - normal_radius]
    normals = unit(
        np.cross(points[rows + normal_radius, columns] - points[rows - normal_radius, columns], across)
    )
    z = depth[rows, columns]
    usable = mask[rows, columns] & np.isfinite(normals[..., 0]) & (z < MAX_RANGE_M)
    samples, normals, z = points[rows, columns][usable], normals[usable], z[usable]
    rng = np.random.default_rng(0)
    planes: list[Plane] = []
    for _ in range(_MAX_PLANES):
        if len(samples) < 60:
            break
        inlier_threshold = noise.tolerance(z)
        picks = rng.choice(len(samples), _RANSAC_HYPOTHESES, replace=False)
        heights = samples @ normals[picks].T - (samples[picks] * normals[picks]).sum(axis=1)
        votes = (np.abs(heights) < 2 * inlier_threshold[:, None]) & (normals @ normals[picks].T > 0.85)
        inliers = votes[:, votes.sum(axis=0).argmax()]
        for _ in range(5):
            if inliers.sum() < 30:
                return planes
            normal, offset = _fit_plane(samples[inliers], camera_position)
            height = np.abs(samples @ normal - offset)
            inliers = (height < inlier_threshold) & (normals @ normal > 0.75)
        # A pixel covers more of a plane that it sees at a slant.
        sample_areas = (
            z[inliers] ** 3
            / max(camera_position @ normal - offset, 0.02)
            * stride**2
            / (camera.fx * camera.fy)
        )
        if sample_areas.sum() > MIN_AREA_M2:
            planes.append(Plane(normal, offset, samples[inliers]))
        remaining = height > 2 * inlier_threshold
        samples, normals, z = samples[remaining], normals[remaining], z[remaining]
    return planes


def find_up(planes: list[Plane], base_T_optical: Array) -> Array:
    """Return the direction against gravity, in the base frame.

    It is the normal of the best-seen plane near the base's z axis. A hanging robot has none, so the
    top of the image is tried next. With no such plane it is the base's z axis.
    """
    base_z, image_up = np.array([0.0, 0.0, 1.0]), -base_T_optical[:3, 1]
    for hint, max_tilt_deg in ((base_z, 50), (image_up, 70)):
        candidates = [plane for plane in planes if plane.normal @ hint > np.cos(np.radians(max_tilt_deg))]
        # A ceiling faces the camera too, but towards the bottom of the image.
        candidates = [
            plane for plane in candidates if plane.normal @ image_up > -0.5 or plane.normal[2] > 0.98
        ]
        if candidates:
            return max(candidates, key=lambda p: len(p.samples) * (p.normal @ hint) ** 4).normal
    return base_z


def _fit_plane(points: Array, camera_position: Array) -> tuple[Array, float]:
    centre = points.mean(axis=0, dtype=np.float64)
    normal = np.linalg.eigh((points - centre).T @ (points - centre))[1][:, 0]
    normal = normal if normal @ (camera_position - centre) > 0 else -normal
    return normal, float(normal @ centre)
