"""A simulated RGB-D camera, with the faults of a stereo one."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from kinema4d_ros.geometry.camera import Camera
from kinema4d_ros.geometry.mesh import Mesh
from kinema4d_ros.geometry.render import Pointmap, render
from kinema4d_ros.geometry.transforms import Array, inverse, transform, unit
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.sim.props import Prop

_RANGE = 4.0  # m


class Stage:
    """Draws a robot among props. In the result, prop k has the part id `first_prop` + k."""

    def __init__(self, robot: Robot, props: Sequence[Prop]) -> None:
        self.robot, self.first_prop = robot, len(robot.link_names)
        meshes = [
            Mesh.of(*prop.triangles, np.array(prop.color), self.first_prop + index)
            for index, prop in enumerate(props)
        ]
        self._mesh = Mesh.join([robot.mesh, *robot.fixtures.values(), *meshes])

    def draw(self, positions: Array, base_T_prop: Array, camera: Camera, pose: Array) -> Pointmap:
        """The exact view of a camera at `pose` (base_T_optical)."""
        return self.draw_posed(self.robot.link_poses(positions), base_T_prop, camera, pose)

    def draw_posed(self, base_T_link: Array, base_T_prop: Array, camera: Camera, pose: Array) -> Pointmap:
        """The same, for links that are posed already."""
        return render(self._mesh, inverse(pose) @ np.concatenate([base_T_link, base_T_prop]), camera)


def pinhole(width: int, field_of_view: float) -> Camera:
    """A 4:3 camera with the given horizontal field of view, in degrees."""
    focal, height = width / 2 / np.tan(np.radians(field_of_view) / 2), width * 3 // 4
    return Camera(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2)


def look_at(camera_position: Array, target: Array) -> Array:
    """`base_T_optical` of an upright camera."""
    forward = unit(target - camera_position)
    right = unit(np.cross(forward, (0, 0, 1)))
    return transform(np.column_stack([right, np.cross(forward, right), forward]), camera_position)


def miscalibrated(base_T_optical: Array, error: float, rng: Generator) -> Array:
    """A pose that is off by about `error` metres, at one metre from the camera."""
    turn = Rotation.from_rotvec(unit(rng.normal(size=3)) * error * 0.6).as_matrix()
    return base_T_optical @ transform(turn, unit(rng.normal(size=3)) * error * 0.8)


def measure(depth: Array, camera: Camera, rng: Generator, noise: float, holes: float) -> Array:
    """Depth as 16-bit millimetres, with 0 for no reading.

    `noise` is the deviation (m) at 1 m, and `holes` the share of the image lost in blobs. Edges get
    flying pixels and the shadow of a second lens.
    """

    def blotches(cells: int) -> Array:
        coarse = rng.standard_normal((cells * 3 // 4, cells), dtype=np.float32)
        return cv2.resize(coarse, (camera.width, camera.height), interpolation=cv2.INTER_CUBIC)

    z = np.nan_to_num(depth, nan=2 * _RANGE)
    window = np.ones((3, 3), np.uint8)
    near, far = cv2.erode(z, window), cv2.dilate(z, window)
    chance = rng.random(z.shape, dtype=np.float32)
    edge = far - near > 0.03 * z
    # A second lens to the right cannot see what lies just left of a nearer surface.
    shifted = np.arange(camera.width) - camera.fx * rng.uniform(0.01, 0.05) / z
    lost = np.minimum.accumulate(shifted[:, ::-1], axis=1)[:, ::-1] < shifted - 0.5
    lost |= edge & (chance < rng.uniform(0.1, 0.8)) | (z > _RANGE)
    if holes > 0:
        blobs = blotches(64)
        lost |= blobs > np.quantile(blobs[::4, ::4], 1 - holes)
    z = np.where(edge & (chance > 0.93), near + (far - near) * (chance - 0.93) / 0.07, z)
    z = z + noise * z**2 * (0.8 * blotches(48) + 0.6 * blotches(160))
    return np.where(lost, 0, np.rint(z * 1000)).astype(np.uint16)
