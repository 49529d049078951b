"""How near does a plan without contact come to anything?"""

import numpy as np
from scipy.spatial import KDTree

from kinema4d_ros.checks.swept_volume import APPROACH, BLOCK, HORIZON, Obstacles, Sweep, next_block
from kinema4d_ros.core.findings import Finding, place
from kinema4d_ros.geometry.compiled import kernel
from kinema4d_ros.geometry.transforms import Array, apply, inverse, thin
from kinema4d_ros.robot.link_sdf import Solid, posed_distance


def check_clearance(sweep: Sweep) -> list[Finding]:
    """The closest approach to a measured point. What the robot only leaves or stays beside is left out."""
    least, nearest = HORIZON, None
    # The hand is usually nearest, and a low bound early prunes the other links.
    for solid in reversed(sweep.solids):
        distance, sample, point = _closest_to(sweep, solid, sweep.obstacles, least)
        if sweep.on_allowed_fixture(solid.link, point).any():
            points, owners = sweep.obstacles[:2]
            others = ~sweep.on_allowed_fixture(solid.link, points)
            distance, sample, point = _closest_to(
                sweep, solid, Obstacles.of(points[others], owners[others]), least
            )
        if len(point):
            least, nearest = distance, (solid.link, sample, point[0])
    limit = sweep.settings.contact_margin
    if nearest is None:
        message = f"The robot approaches nothing within {HORIZON * 1000:.0f} mm."
        return [Finding("clearance", False, message, value=HORIZON, limit=limit)]
    robot = sweep.scene.robot
    link, time = robot.link_names[nearest[0]], float(sweep.times[nearest[1]])
    return [
        Finding(
            *(
                "clearance",
                False,
                f"{link} passes {least * 1000:.0f} mm from the scene at {time:.2f} s.",
                link,
            ),
            time=time,
            position=place(nearest[2]),
            frame=robot.base_frame,
            value=float(least),
            limit=limit,
        )
    ]


def clearance_over_time(sweep: Sweep, count: int = 100) -> tuple[Array, Array]:
    """Times [T] (s), and the gap [T] (m, at most HORIZON) to the measured points that the robot
    approaches."""
    at = np.unique(np.linspace(0, len(sweep.times) - 1, count).astype(int))
    points = sweep.obstacles.points[thin(sweep.obstacles.points, 0.004)]
    least = np.full(len(at), HORIZON)
    for solid in sweep.solids:
        poses = sweep.poses[at, solid.link]
        centres = apply(poses, solid.ball[None, :3])[:, 0]
        near = points[
            np.isfinite(KDTree(centres).query(points, distance_upper_bound=solid.ball[3] + HORIZON)[0])
        ]
        gaps = np.array([solid.distance(apply(back, near)).astype(np.float32) for back in inverse(poses)])
        least = np.minimum(least, gaps[:, gaps.min(axis=0) < gaps[0] - APPROACH].min(axis=1, initial=HORIZON))
    return sweep.times[at], np.maximum(least, 0)


def _closest_to(sweep: Sweep, solid: Solid, obstacles: Obstacles, least: float) -> tuple[float, int, Array]:
    """The least distance (m) below `least`, its sample, and its point [1, 3]; [0, 3] if there is none."""
    poses = sweep.poses[:, solid.link].copy()
    points, _, starts, centres = obstacles
    distance, sample, index = _closest(
        solid.field,
        solid.origin,
        solid.cell,
        solid.ball,
        inverse(poses),
        poses,
        points,
        starts,
        centres,
        least,
    )
    return distance, sample, points[index : index + 1] if sample >= 0 else points[:0]


@kernel
def _closest(
    field: Array,
    origin: Array,
    cell: float,
    ball: Array,
    link_T_base: Array,
    base_T_link: Array,
    points: Array,
    starts: Array,
    centres: Array,
    least: float,
) -> tuple[float, int, int]:
    """The least distance below `least`, with its sample and point; the sample is -1 if there is none."""
    best_sample, best_point, slack = -1, -1, 0.87 * BLOCK + cell
    # Coarse passes first tighten the bound, so that the fine one skips nearly everything.
    for stride in (16, 2):
        for sample in range(len(link_T_base) - 1, 0, -stride):
            back, pose, block = link_T_base[sample], base_T_link[sample], -1
            while True:
                block = next_block(field, origin, cell, ball, back, pose, centres, least + slack, block + 1)
                if block < 0:
                    break
                for index in range(starts[block], starts[block + 1]):
                    distance = posed_distance(field, origin, cell, back, points[index])
                    if distance < least:
                        at_start = posed_distance(field, origin, cell, link_T_base[0], points[index])
                        if distance < at_start - APPROACH:
                            least, best_sample, best_point = distance, sample, index
    return least, best_sample, best_point
