"""Random scenes, cameras and depth for the probe of `cells`, with plans that aim at what stands there."""

from dataclasses import dataclass, replace

import numpy as np
from cells import box_depth, observe, probe_box, true_gap

from kinema4d_ros.geometry.camera import Camera
from kinema4d_ros.geometry.observation import Observation


@dataclass
class RandomCell:
    boxes: list
    start: np.ndarray
    seen: Observation
    ends: list

    def is_promised(self, box):
        """Whether the box is clear of what docs/verdicts.md lists under "What can be missed".

        It must span three pixels of the image, and not be mostly behind the arm.
        """
        camera, pose = self.seen.camera, self.seen.base_T_optical
        own, arm = (box_depth(*one, camera, pose) for one in (box, probe_box(self.start)))
        pixels = np.isfinite(own)
        return pixels.sum(axis=1).max() >= 3 and (arm < own)[pixels].mean() < 0.5


def random_cell(seed, plans):
    rng = np.random.default_rng(seed)
    boxes = [_box(rng) for _ in range(rng.integers(1, 6))]
    start = rng.uniform((-0.22, -0.2, 0.02), (0.22, 0.2, 0.2))
    while min(true_gap(box, start, start) for box in boxes) < 0.03:
        start = rng.uniform((-0.22, -0.2, 0.02), (0.22, 0.2, 0.2))
    camera, pose = _camera(rng)
    seen = observe(*boxes, at=start, noise=rng.uniform(0, 0.002), camera=camera, pose=pose)
    seen = replace(seen, depth=np.where(_holes(rng, camera), np.nan, seen.depth))
    return RandomCell(boxes, start, seen, [_end(rng, boxes, start) for _ in range(plans)])


def _box(rng):
    """One in three is a post from 6 mm wide. All are over 6 mm tall, and within the workspace's 30 cm."""
    is_post = rng.random() < 1 / 3
    half = rng.uniform(0.003, 0.008, 2) if is_post else rng.uniform(0.01, 0.06, 2)
    middle, height = rng.uniform(-0.16, 0.16, 2), rng.uniform(0.08 if is_post else 0.01, 0.25)
    return np.append(middle - half, 0), np.append(middle + half, height)


def _camera(rng):
    """From any side, 20 to 85 degrees above the table, rolled a little, and 45 to 85 degrees wide."""
    turn, rise, view = np.radians(rng.uniform((0, 20, 45), (360, 85, 85)))
    forward = -np.array([np.cos(turn) * np.cos(rise), np.sin(turn) * np.cos(rise), np.sin(rise)])
    right = np.cross(forward, (0, 0, 1)) / np.cos(rise)
    roll = rng.uniform(-0.2, 0.2)
    right = np.cos(roll) * right + np.sin(roll) * np.cross(forward, right)
    eye = rng.uniform((-0.05, -0.05, 0.03), (0.05, 0.05, 0.1)) - rng.uniform(0.6, 1) * forward
    pose = np.eye(4)
    pose[:3] = np.column_stack([right, np.cross(forward, right), forward, eye])
    focal = 200 / np.tan(view / 2)
    return Camera(400, 300, focal, focal, *(rng.uniform(-8, 8, 2) + (199.5, 149.5))), pose


def _holes(rng, camera):
    """Scattered pixels, and a few patches."""
    holes = rng.random(camera.shape) < rng.choice([0, 0.05, 0.2])
    for _ in range(rng.integers(4)):
        (row, column), (rows, columns) = rng.integers((60, 100), (220, 280)), rng.integers(3, 25, 2)
        holes[row : row + rows, column : column + columns] = True
    return holes


def _end(rng, boxes, start):
    """Half of the plans only graze a box, by 0.5 to 4 mm. The others end anywhere around one."""
    low, high = box = boxes[rng.integers(len(boxes))]
    grazes = rng.random() < 0.5
    while True:
        end = rng.uniform(low - (0.08, 0.08, 0), high + (0.08, 0.08, 0.03)).clip(None, 0.22)
        if not grazes or -0.004 < true_gap(box, end, start) < -0.0005:
            return end
