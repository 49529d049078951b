"""Times 49 pointmaps of a moving arm at 720x480 against Embree, and compares their depth."""

import argparse
import json
import time
from pathlib import Path

import cv2
import numpy as np
from embreex import mesh_construction, rtcore_scene

from kinema4d_ros import read_capture
from kinema4d_ros.geometry.camera import Camera
from kinema4d_ros.geometry.mesh import Mesh
from kinema4d_ros.geometry.render import render_sequence
from kinema4d_ros.geometry.transforms import Array, inverse


def cast_every_pixel(mesh: Mesh, poses: Array, camera: Camera) -> Array:
    """Depth by Embree, with the scene built for this frame; NaN for a miss."""
    vertices = np.empty(mesh.vertices.shape, np.float32)
    for part in np.unique(mesh.parts):
        own = mesh.parts == part
        vertices[own] = mesh.vertices[own] @ poses[part, :3, :3].T + poses[part, :3, 3]
    scene = rtcore_scene.EmbreeScene()
    mesh_construction.TriangleMesh(scene, vertices, mesh.faces)
    rays = camera.rays.reshape(-1, 3)
    # Each ray has z = 1, so the distance along it is the depth.
    distance = scene.run(np.zeros_like(rays), rays, query="DISTANCE")
    return np.where(distance < 1e3, distance, np.nan).reshape(camera.shape)


def on_a_step(mesh: Mesh, poses: Array, camera: Camera, row: int, column: int) -> bool:
    """Whether Embree's own depth jumps by 0.1 mm within a five-hundredth of a pixel of this one."""
    zoom = 500
    centre = (camera.cx - column) * zoom + 1, (camera.cy - row) * zoom + 1
    return bool(
        np.ptp(cast_every_pixel(mesh, poses, Camera(3, 3, camera.fx * zoom, camera.fy * zoom, *centre)))
        > 1e-4
    )


def main() -> None:
    """Print the figures as JSON."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capture", type=Path, help="such as ../shared/data/kuka_med7_zed2i/00")
    parser.add_argument("--frames", type=int, default=49)
    arguments = parser.parse_args()
    robot, seen = read_capture(arguments.capture)
    focal = seen.camera.fy * 480 / seen.camera.height
    camera = Camera(720, 480, focal, focal, 359.5, 239.5)
    positions = robot.positions(seen.joints) + np.linspace(0, 0.6, arguments.frames)[:, None]

    def poses() -> Array:
        return inverse(seen.base_T_optical) @ robot.link_poses(positions)

    ours = []
    for _ in range(6):  # the first pass compiles
        began = time.perf_counter()
        sum(1 for _ in render_sequence(robot.mesh, poses(), camera))
        ours.append(time.perf_counter() - began)
    began = time.perf_counter()
    reference = [cast_every_pixel(robot.mesh, frame, camera) for frame in poses()]
    embree = time.perf_counter() - began

    worst, differing, compared, small_steps, window = 0.0, 0, 0, 0, np.ones((3, 3), np.uint8)
    for frame, rendered, cast in zip(
        poses(), render_sequence(robot.mesh, poses(), camera), reference, strict=True
    ):
        filled = np.nan_to_num(cast, nan=100).astype(np.float32)
        # An edge is a step of over 1 cm among a pixel's neighbours, or a smaller one through its centre.
        smooth = (cv2.dilate(filled, window) - cv2.erode(filled, window) < 0.01) & np.isfinite(cast)
        error = np.where(smooth, np.nan_to_num(np.abs(rendered.depth - cast), nan=np.inf), 0)
        for row, column in np.argwhere(error > 1e-4)[:20]:
            if on_a_step(robot.mesh, frame, camera, row, column):
                error[row, column], small_steps = 0, small_steps + 1
        worst = max(worst, float(error[smooth].max()))
        differing += int((rendered.mask != np.isfinite(cast)).sum())
        compared += int(smooth.sum())
    seconds = float(np.median(ours[1:]))
    figures = {
        "triangles": len(robot.mesh.faces),
        "rasteriser_s": seconds,
        "embree_s": embree,
        "speed_up": embree / seconds,
        "pixels_compared": compared,
        "of_them_on_a_small_step": small_steps,
        "worst_depth_error_mm": worst * 1000,
        "silhouette_pixels_differing": differing,
    }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
