"""Is the camera where its calibration says? The robot, seen in depth, is the target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from kinema4d_ros.geometry.observation import X_FORWARD_T_OPTICAL, Observation
from kinema4d_ros.geometry.render import Pointmap, render
from kinema4d_ros.geometry.transforms import Array, apply, inverse, transform, unit
from kinema4d_ros.robot.model import Robot

LARGEST_RESIDUAL = 0.025  # m
_MOST_SEEN_THROUGH = 0.25
_OFF_OUTLINE = 0.03  # seeing through more of the robot than this shows that its outline is off
_LARGEST_SHIFT = 0.03
_LARGEST_TURN = np.radians(1.5)
_PLAINLY_RIGHT = 0.006
_THROUGH = 0.04  # a reading this far behind the modelled robot sees through it
_HIDDEN = 0.1  # a reading this far in front of it is an occluder
MIN_AREA_M2 = 0.005  # of the robot that must be seen
_NEAREST = 0.07  # m; nearer, as a wrist is to its camera, a few mm of error move a part out of view
_SAMPLES = 700
_STRAY = 0.004
_HOLD = 0.01  # pulls a shift that the robot's shape does not constrain to zero
_GATES = (
    0.1,
    0.07,
    0.05,
    0.035,
    0.025,
    0.02,
    0.015,
    0.015,
    0.015,
    0.015,
)  # ICP correspondence gates, round by round


@dataclass(frozen=True)
class DepthResidual:
    """`residual` is the median |measured - drawn| depth (m) over the robot's unhidden pixels.

    `seen_through` is the share of them at which the camera sees well past it, and `area` their size (m^2).
    """

    residual: float
    seen_through: float
    area: float

    @property
    def confirms(self) -> bool:
        """Whether the robot is where it should be. The less of it is seen, the closer it must be."""
        return self.residual < (LARGEST_RESIDUAL if self.area > MIN_AREA_M2 else _PLAINLY_RIGHT)


def render_robot(robot: Robot, observation: Observation) -> Pointmap:
    """The robot as the camera should see it."""
    poses = robot.link_poses(robot.positions(observation.joints))
    return render(robot.mesh, inverse(observation.base_T_optical) @ poses, observation.camera)


def depth_residual(
    robot: Robot, observation: Observation, rendered: Pointmap | None = None
) -> DepthResidual | None:
    """None where too little of the robot is seen to tell. Held objects are not known well enough to count."""
    rendered = rendered or render_robot(robot, observation)
    own = rendered.mask & (rendered.part < min(robot.attached, default=len(robot.link_names)))
    own &= rendered.depth > _NEAREST
    depth = rendered.depth[own]
    behind = observation.depth[own] - depth
    shown = behind > -_HIDDEN
    area = float(((depth[shown] / observation.camera.fx) ** 2).sum())
    if shown.sum() < 100:
        return None
    return DepthResidual(
        residual=float(np.median(np.abs(behind[shown]))),
        seen_through=float((behind[shown] > _THROUGH).mean()),
        area=area,
    )


def calibration_fault(robot: Robot, observation: Observation, rendered: Pointmap | None = None) -> str:
    """A sentence on what is wrong with the camera's pose, or nothing."""
    found = depth_residual(robot, observation, rendered)
    if found and found.residual < _PLAINLY_RIGHT and found.seen_through < 0.05:
        return ""
    symptom = _symptom(robot, observation, found) if found else ""
    if symptom or not found:
        turned = replace(observation, base_T_optical=observation.base_T_optical @ X_FORWARD_T_OPTICAL)
        other = depth_residual(robot, turned)
        if other and other.confirms:
            return (
                "The camera's frame has x forward, not z: set camera_axes to x_forward, or name its "
                "optical frame."
            )
    if not symptom:
        return ""
    return (
        f"The camera is out of calibration: {symptom}. Check the joint states and the depth's unit, and fit "
        "its pose again with `kinema4d doctor --refine`."
    )


def _symptom(robot: Robot, observation: Observation, found: DepthResidual) -> str:
    if found.residual > (LARGEST_RESIDUAL if found.area > MIN_AREA_M2 else 2 * LARGEST_RESIDUAL):
        return f"depth lies {found.residual * 1000:.0f} mm from the robot"
    if found.area < MIN_AREA_M2:
        return ""
    if found.seen_through > _MOST_SEEN_THROUGH:
        return f"it sees past {found.seen_through:.0%} of the robot"
    # A shift along the arm, or a turn about the line of sight, hardly shows in the residual.
    correction = refine_extrinsics(robot, [observation])
    better = depth_residual(
        robot, replace(observation, base_T_optical=observation.base_T_optical @ correction)
    )
    rendered = render_robot(robot, observation)
    points = rendered.points[rendered.mask][::7]
    shift = float(np.linalg.norm(apply(inverse(correction), points) - points, axis=1).mean())
    turn = float(abs(Rotation.from_matrix(correction[:3, :3]).as_rotvec() @ unit(points.mean(axis=0))))
    # One pose tells the turn only to a degree or so, so the outline must be off too.
    is_far = shift > _LARGEST_SHIFT or (turn > _LARGEST_TURN and found.seen_through > _OFF_OUTLINE)
    if is_far and better and better.residual < 0.8 * found.residual:
        return (
            f"the robot is seen {shift * 1000:.0f} mm and {np.degrees(turn):.1f} degrees from "
            "where it should be"
        )
    return ""


def seen_shift(rendered: Pointmap, observation: Observation) -> Array:
    """How far (m, base frame) depth shows the robot from where it is `rendered`, and so the scene too.

    It is a few millimetres at most, and zero where depth does not follow the robot that closely.
    """
    points, normals, pixels = _surface(rendered, 4 * _SAMPLES)
    gaps = (observation.depth[pixels] / points[:, 2] - 1) * (points * normals).sum(axis=1)
    near = np.abs(gaps) < 2 * _PLAINLY_RIGHT
    if near.sum() < max(100, 0.7 * np.isfinite(gaps).sum()):
        return np.zeros(3)
    normals, gaps, shift = normals[near], gaps[near], np.zeros(3)
    for _ in range(4):
        weighted = normals.T / (1 + ((gaps - normals @ shift) / _STRAY) ** 2)
        shift = np.linalg.solve(weighted @ normals + _HOLD * len(gaps) * np.eye(3), weighted @ gaps)
    is_small = np.linalg.norm(shift) < 1.5 * _PLAINLY_RIGHT
    return np.asarray(observation.base_T_optical[:3, :3] @ shift * is_small)


def refine_extrinsics(robot: Robot, observations: Sequence[Observation]) -> Array:
    """`given_T_true` for the optical frame, which holds for a camera on a wrist too. By robust ICP."""
    correction = np.eye(4)
    trees = [_near_readings(robot, observation) for observation in observations]
    for number, gate in enumerate(_GATES):
        if number % 3 == 0:  # which side of the robot shows changes slowly
            moved = [replace(one, base_T_optical=one.base_T_optical @ correction) for one in observations]
            models = [_surface(render_robot(robot, one), _SAMPLES)[:2] for one in moved]
            step_sum = np.eye(4)
        for _ in range(3):
            posed = [(apply(step_sum, points), normals @ step_sum[:3, :3].T) for points, normals in models]
            step = _step(posed, trees, gate)
            step_sum, correction = step @ step_sum, correction @ inverse(step)
    return correction


def _near_readings(robot: Robot, observation: Observation) -> KDTree:
    rendered = render_robot(robot, observation)
    own = rendered.points[rendered.mask]
    stride = max(int(0.005 * observation.camera.fx / np.median(own[:, 2])), 1) if len(own) else 8
    points = (
        observation.camera.rays[::stride, ::stride] * observation.depth[::stride, ::stride, None]
    ).reshape(-1, 3)
    low, high = own.min(axis=0, initial=np.inf) - 0.15, own.max(axis=0, initial=-np.inf) + 0.15
    return KDTree(points[((points > low) & (points < high)).all(axis=1)], balanced_tree=False)


def _surface(rendered: Pointmap, most: int) -> tuple[Array, Array, tuple[Array, Array]]:
    """Points and normals [N, 3] of the drawn robot, away from its edges, and their rows and columns."""
    rows, columns = np.nonzero(rendered.mask[1:-1, 1:-1])
    rows, columns = (index[:: len(index) // most + 1] + 1 for index in (rows, columns))
    down = rendered.points[rows + 1, columns] - rendered.points[rows - 1, columns]
    across = rendered.points[rows, columns + 1] - rendered.points[rows, columns - 1]
    smooth = np.abs(down[:, 2]) + np.abs(across[:, 2]) < 0.03
    pixels = rows[smooth], columns[smooth]
    return rendered.points[pixels].astype(float), unit(np.cross(down, across)[smooth]).astype(float), pixels


def _step(models: list[tuple[Array, Array]], trees: list[KDTree], gate: float) -> Array:
    """One Gauss-Newton step that takes the models' points towards the nearest readings."""
    pairs = []
    for (points, normals), tree in zip(models, trees, strict=True):
        gaps, nearest = tree.query(points, distance_upper_bound=2 * gate)
        found = np.isfinite(gaps)
        pairs.append((points[found], normals[found], tree.data[nearest[found]] - points[found]))
    points, normals, offsets = map(np.concatenate, zip(*pairs, strict=True))
    if len(points) < 30:
        return np.eye(4)
    middle = points.mean(axis=0)
    weights = 1 / (1 + (offsets**2).sum(axis=1) / (gate / 2) ** 2)
    hessian, gradient = 1e-3 * weights.sum() * np.diag([1, 1, 1, 0.1, 0.1, 0.1]), np.zeros(6)
    # Mostly point-to-plane; a weak point-to-point term pulls the outline into place.
    point_to_point = [(np.broadcast_to(axis, points.shape), 0.1) for axis in np.eye(3)]
    for ways, share in ((normals, 1.0), *point_to_point):
        slopes = np.hstack([ways, np.cross(points - middle, ways)])
        hessian = hessian + share * (slopes.T * weights) @ slopes
        gradient += share * slopes.T @ (weights * (offsets * ways).sum(axis=1))
    twist = np.linalg.solve(hessian, gradient)
    turn = Rotation.from_rotvec(twist[3:]).as_matrix()
    return transform(turn, middle + twist[:3] - turn @ middle)
