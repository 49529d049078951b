"""The large planes in a depth image, and which way is up."""

from dataclasses import dataclass

import numpy as np

from kinema4d_ros.geometry.camera import Camera
from kinema4d_ros.geometry.transforms import Array, unit

MIN_AREA_M2 = 0.04  # m^2; the top of a loose box is usually smaller
_FARTHEST = 3.0  # from the camera
_SAMPLES = 5000
_MAX_PLANES = 8
_RANSAC_HYPOTHESES = 48


@dataclass(frozen=True, eq=False)
class Plane:
    """`normal . p = offset` in the base frame, with the normal towards the camera.

    `samples` [N, 3] lie on it and cover `area` (m^2). Their scatter is `noise` (m) at `range` (m).
    """

    normal: Array
    offset: float
    samples: Array
    area: float
    noise: float
    range: float

    def height(self, points: Array) -> Array:
        """Signed distance (m) of points [..., 3]."""
        return points @ self.normal.astype(points.dtype) - self.offset

    def tolerance(self, depth: Array) -> Array:
        """How far (m) a reading of the plane may stray from it. Stereo error grows with depth squared."""
        return np.clip(3.5 * self.noise * np.maximum((depth / self.range) ** 2, 0.7), 0.004, 0.03)


def find_planes(
    points: Array, depth: Array, mask: Array, camera: Camera, camera_position: Array
) -> list[Plane]:
    """Planes among the base-frame points [H, W, 3] in `mask`, those with most pixels first."""
    stride = max(int(np.sqrt(np.count_nonzero(mask) / _SAMPLES)), 1)
    reach = max(round(camera.fx / 90), 1)
    rows = np.arange(reach, camera.height - reach, stride)[:, None]
    columns = np.arange(reach, camera.width - reach, stride)
    across = points[rows, columns + reach] - points[rows, columns - reach]
    normals = unit(np.cross(points[rows + reach, columns] - points[rows - reach, columns], across))
    z = depth[rows, columns]
    usable = mask[rows, columns] & np.isfinite(normals[..., 0]) & (z < _FARTHEST)
    samples, normals, z = points[rows, columns][usable], normals[usable], z[usable]
    rng = np.random.default_rng(0)
    planes: list[Plane] = []
    for _ in range(_MAX_PLANES):
        if len(samples) < 60:
            break
        band = 0.003 + 0.004 * z**2
        picks = rng.choice(len(samples), _RANSAC_HYPOTHESES, replace=False)
        heights = samples @ normals[picks].T - (samples[picks] * normals[picks]).sum(axis=1)
        votes = (np.abs(heights) < 2 * band[:, None]) & (normals @ normals[picks].T > 0.85)
        member = votes[:, votes.sum(axis=0).argmax()]
        for _ in range(5):
            if member.sum() < 30:
                return planes
            normal, offset = _fit(samples[member], camera_position)
            height = np.abs(samples @ normal - offset)
            member = (height < band) & (normals @ normal > 0.75)
        # A pixel covers more of a plane that it sees at a slant.
        patch = (
            z[member] ** 3
            / max(camera_position @ normal - offset, 0.02)
            * stride**2
            / (camera.fx * camera.fy)
        )
        if patch.sum() > MIN_AREA_M2:
            noise, middle = 1.48 * np.median(height[member]), np.median(z[member])
            planes.append(
                Plane(normal, offset, samples[member], float(patch.sum()), float(noise), float(middle))
            )
        left = height > 2 * band
        samples, normals, z = samples[left], normals[left], z[left]
    return planes


def find_up(planes: list[Plane], base_T_optical: Array) -> Array:
    """The direction against gravity, in the base frame.

    It is the normal of the best-seen plane near the base's z axis. A hanging robot has none, so the
    top of the image is tried next. With no such plane it is the base's z axis.
    """
    base_z, image_up = np.array([0.0, 0.0, 1.0]), -base_T_optical[:3, 1]
    for hint, widest in ((base_z, 50), (image_up, 70)):
        candidates = [plane for plane in planes if plane.normal @ hint > np.cos(np.radians(widest))]
        # A ceiling faces the camera too, but towards the bottom of the image.
        candidates = [
            plane for plane in candidates if plane.normal @ image_up > -0.5 or plane.normal[2] > 0.98
        ]
        if candidates:
            return max(candidates, key=lambda p: len(p.samples) * (p.normal @ hint) ** 4).normal
    return base_z


def _fit(points: Array, camera_position: Array) -> tuple[Array, float]:
    centre = points.mean(axis=0, dtype=np.float64)
    normal = np.linalg.eigh((points - centre).T @ (points - centre))[1][:, 0]
    normal = normal if normal @ (camera_position - centre) > 0 else -normal
    return normal, float(normal @ centre)
