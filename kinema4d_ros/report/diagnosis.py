"""What `kinema4d doctor` has to say about a robot and its camera, wherever they came from."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.formats.pictures import write_picture
from kinema4d_ros.geometry.observation import Mount, Observation
from kinema4d_ros.geometry.transforms import inverse
from kinema4d_ros.perception.calibration import (
    MIN_AREA_M2,
    calibration_fault,
    depth_residual,
    refine_extrinsics,
    render_robot,
)
from kinema4d_ros.perception.scene import perceive
from kinema4d_ros.robot.model import Robot

_FULL_COLOR = 0.04  # m of residual


class Line(NamedTuple):
    """`level` is `ok`, `note` or `FAIL`."""

    level: str
    subject: str
    text: str


def examine(robot: Robot, observation: Observation) -> Iterator[Line]:
    """The robot, the camera, their agreement, and what is seen."""
    counts = (
        f"{len(robot.joint_names)} joints, {len(robot.link_meshes)} drawn links, "
        f"{len(robot.mesh.faces):,} triangles"
    )
    yield Line("ok", "robot", f"{counts}, based at {robot.base_frame}.")
    if not robot.srdf:
        yield Line("note", "robot", "There is no SRDF, so only the two links of each joint may touch.")
    for doubt in robot.problems:
        yield Line("FAIL", "robot", doubt)
    camera, share = observation.camera, float(np.isfinite(observation.depth).mean())
    text = (
        f"{camera.width}x{camera.height} in {observation.optical_frame}; {share:.0%} of the "
        "pixels have depth."
    )
    yield Line("ok" if share > 0.05 else "FAIL", "camera", text)
    found, fault = depth_residual(robot, observation), calibration_fault(robot, observation)
    if found:
        text = f"The depth residual is {found.residual * 1000:.1f} mm (the median over the robot)."
        yield Line("FAIL" if fault else "ok", "calibration", f"{text} {fault}".strip())
    else:
        text = (
            "Too little of the robot is in view to test the camera's pose: move it into view, or "
            "check that pose."
        )
        riding = robot.kinematics.mount[robot.link_names.index(_mount(robot, observation).link)]
        yield Line("note" if riding and not fault else "FAIL", "calibration", fault or text)
    if not fault:
        scene = perceive(robot, observation)
        text = (
            f"Supporting surfaces: {len(scene.supports)}. Walls: {len(scene.walls)}. Loose objects: "
            f"{len(scene.objects)}."
        )
        yield Line("ok" if scene.supports else "note", "scene", text)
        for tool in scene.tools:
            link = robot.link_names[tool.sdf.link]
            yield Line(
                "note",
                "scene",
                f"Something that the URDF lacks sticks out {tool.length * 100:.0f} cm from {link}.",
            )


def refine(robot: Robot, observations: Sequence[Observation]) -> tuple[list[Observation], list[Line]]:
    """Fit one pose of the camera on its mount to all the observations.

    Returns them with it, and what to say.
    """
    mount = _mount(robot, observations[0])
    mounts = [
        robot.link_poses(robot.positions(one.joints))[robot.link_names.index(mount.link)]
        for one in observations
    ]
    start = inverse(mounts[0]) @ observations[0].base_T_optical
    placed = [
        replace(one, base_T_optical=pose @ start) for one, pose in zip(observations, mounts, strict=True)
    ]
    correction = refine_extrinsics(robot, placed)
    fitted = [replace(one, base_T_optical=one.base_T_optical @ correction) for one in placed]
    before, after = (
        [found.residual * 1000 for one in views if (found := depth_residual(robot, one))]
        for views in (placed, fitted)
    )
    area = sum(found.area for one in fitted if (found := depth_residual(robot, one)))
    if not before or len(after) < len(fitted) or area < MIN_AREA_M2:
        raise InputError(
            "Too little of the robot is in view to fit the camera's pose: show more of it, and "
            "start within about 10 cm."
        )
    turn = np.degrees(Rotation.from_matrix(correction[:3, :3]).magnitude())
    moved = f"{np.linalg.norm(correction[:3, 3]) * 1000:.0f} mm and {turn:.1f} degrees"
    text = (
        f"The median depth residual goes from {np.median(before):.1f} mm to "
        f"{np.median(after):.1f} mm; the camera moves {moved}."
    )
    if fault := next(filter(None, (calibration_fault(robot, one) for one in fitted)), ""):
        return fitted, [Line("FAIL", "refine", f"{text} That is no fit. {fault}")]
    link_T_optical = start @ correction
    link_T_child = link_T_optical @ inverse(mount.child_T_optical)
    numbers = (*link_T_child[:3, 3], *Rotation.from_matrix(link_T_child[:3, :3]).as_quat())
    flags = " ".join(
        f"--{name} {value:.6f}"
        for name, value in zip(("x", "y", "z", "qx", "qy", "qz", "qw"), numbers, strict=True)
    )
    lines = [Line("ok", "refine", text)]
    if len(observations) < 3:
        lines.append(
            Line("note", "refine", "Three or more captures, with the arm in other poses, fit much better.")
        )
    if mount.child in robot.link_names:
        lines.append(
            Line("note", "refine", f"The URDF places {mount.child}: correct its joint there instead.")
        )
    frames = f"--frame-id {mount.link} --child-frame-id {mount.child}"
    return fitted, [
        *lines,
        Line("", "For ROS", f"ros2 run tf2_ros static_transform_publisher {flags} {frames}"),
        Line(
            "",
            "For extrinsics.yaml",
            f"{{base_frame: {mount.link}, base_T_optical: {link_T_optical.round(6).tolist()}}}",
        ),
    ]


def save_overlay(path: Path, robot: Robot, observations: Sequence[Observation]) -> None:
    """Each image with the drawn robot's outline. It is green where depth agrees, red where depth lies behind
    the robot, and blue where in front."""
    rows = []
    for observation in observations:
        rendered, image = render_robot(robot, observation), observation.color.astype(float)
        behind = np.clip((observation.depth - rendered.depth) / _FULL_COLOR, -1, 1)
        known = np.isfinite(behind)
        tint = np.column_stack(
            [np.maximum(behind[known], 0), 1 - np.abs(behind[known]), np.maximum(-behind[known], 0)]
        )
        image[known] = 0.55 * image[known] + 0.45 * 255 * tint
        edge = cv2.morphologyEx(rendered.mask.astype(np.uint8), cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
        image[edge > 0] = (255, 230, 0)
        width = observations[0].camera.width
        rows.append(cv2.resize(image.astype(np.uint8), (width, len(image) * width // image.shape[1])))
    write_picture(path, "doctor", np.vstack(rows))


def _mount(robot: Robot, observation: Observation) -> Mount:
    return observation.mount or Mount(robot.base_frame, observation.optical_frame)
