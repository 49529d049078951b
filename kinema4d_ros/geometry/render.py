"""Renders pointmaps of a posed mesh: one frame, or a stream of them on all cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from kinema4d_ros.geometry import rasteriser
from kinema4d_ros.geometry.camera import Camera
from kinema4d_ros.geometry.mesh import Mesh
from kinema4d_ros.geometry.transforms import Array

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Pointmap:
    """Holds points [H, W, 3] (m, optical frame, NaN where empty), part ids [H, W] (-1 there) and RGB.

    For a robot, a part id is an index into `Robot.link_names`.
    """

    points: Array
    part: Array
    color: Array

    @property
    def mask(self) -> Array:
        """Return the pixels [H, W] at which something was rendered."""
        return self.part >= 0

    @property
    def depth(self) -> Array:
        """Return z [H, W] (m), which is NaN where empty."""
        return self.points[..., 2]


def render(mesh: Mesh, optical_T_part: Array, camera: Camera) -> Pointmap:
    """Render `mesh` with its parts at the poses [P, 4, 4]."""
    poses = np.ascontiguousarray(optical_T_part, dtype=np.float64)
    posed = rasteriser.pose_vertices(mesh.vertices, mesh.parts, poses)
    inverse_depth = np.zeros(camera.shape, dtype=np.float32)
    front_face = np.empty(camera.shape, dtype=np.int32)
    rasteriser.z_buffer(posed, mesh.faces, camera.intrinsics, inverse_depth, front_face)
    return Pointmap(
        *rasteriser.resolve(
            posed,
            mesh.faces,
            mesh.colors,
            mesh.parts,
            mesh.shaded,
            camera.intrinsics,
            inverse_depth,
            front_face,
        )
    )


def render_sequence(mesh: Mesh, optical_T_part: Array, camera: Camera) -> Iterator[Pointmap]:
    """Render one frame for each set of poses in [T, P, 4, 4], in order."""
    return thread_map(lambda poses: render(mesh, poses, camera), optical_T_part)


def thread_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Map `work` over `items` on threads, in order, holding only a few results at a time."""
    workers = min(len(os.sched_getaffinity(0)), 8)
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > workers + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
