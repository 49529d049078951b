"""The simulated stereo sensor's statistics beside a real camera's, on the same arm, poses and intrinsics."""

import argparse
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy import ndimage

from kinema4d_ros import Observation, Robot, read_capture
from kinema4d_ros.geometry.transforms import Array, apply
from kinema4d_ros.sim.sensor import Stage
from kinema4d_ros.sim.stereo import PROFILES, measure_stereo, nearest_pixel

BAND_RAD = 0.06  # the band round the arm in which the outline's faults are counted
NEAR_ARM_M = 0.1  # a reading this near to the outline's depth is of the arm
MIN_BACKGROUND_GAP_M = 0.5
END_CLEARANCE_M = 0.2  # the outline is left out this near to the base and the flange: a stand, a tool
REPEATS = 4


class Frame:
    """Holds a real frame, the arm's rendered depth, and the band round it where the background is far."""

    def __init__(self, robot: Robot, observation: Observation) -> None:
        self.camera, self.real = observation.camera, observation.depth
        positions = robot.positions(observation.joints)
        view = Stage(robot, []).draw(positions, np.zeros((0, 4, 4)), self.camera, observation.base_T_optical)
        self.arm, self.rendered = view.mask, view.depth
        self.distance, self.source = nearest_pixel(self.arm)
        in_band = self.distance < BAND_RAD * self.camera.fx
        background = self.real.take(nearest_pixel(~in_band)[1])
        self.outline_depth = self.rendered.take(self.source)
        points = apply(observation.base_T_optical, view.points.reshape(-1, 3))[self.source]
        ends = robot.link_poses(positions)[[0, -1], :3, 3]
        is_bare = np.linalg.norm(points[..., None, :] - ends, axis=-1).min(axis=-1) > END_CLEARANCE_M
        is_far = background > self.outline_depth + MIN_BACKGROUND_GAP_M
        self.band = in_band & ~self.arm & is_bare & is_far
        self.truth = np.where(self.arm, self.rendered, np.median(background[self.band]))

    def simulated(self, profile: str, rng: np.random.Generator) -> Array:
        """Return simulated depth of the glossy arm before a wall, as far away as the real background."""
        nothing = np.zeros_like(self.arm)
        return measure_stereo(self.truth, self.arm, nothing, self.camera, PROFILES[profile], rng)

    def samples(self, depth: Array) -> dict[str, Array]:
        """Return the values, a pixel each, that the statistics pool."""
        error = 1000 * (depth - self.rendered)
        inner = ndimage.binary_erosion(self.arm, iterations=3)
        step = round(0.006 * self.camera.fx)
        curvature = error - (np.roll(error, step, axis=1) + np.roll(error, -step, axis=1)) / 2
        on_arm = self.band & (np.abs(depth - self.outline_depth) < NEAR_ARM_M)
        # Only outline pixels that are nearest to some of the band's outer half look out on the background.
        outline = np.unique(self.source[self.band & (self.distance > BAND_RAD * self.camera.fx / 2)])
        widths = ndimage.maximum(self.distance * on_arm, self.source, outline)
        close = self.band & (self.distance < BAND_RAD * self.camera.fx / 2)
        is_left = np.arange(self.camera.width) < self.source % self.camera.width
        behind = depth - self.outline_depth
        return {
            "error": error[inner & np.isfinite(error)],
            "roughness": np.abs(curvature[inner & np.isfinite(curvature)]),
            "lost": np.isnan(depth[self.arm]),
            "width": 1000 * widths * self.rendered.take(outline) / self.camera.fx,
            "flying": ((behind > NEAR_ARM_M) & (behind < MIN_BACKGROUND_GAP_M))[close],
            "lost left": np.isnan(depth[close & is_left]),
            "lost right": np.isnan(depth[close & ~is_left]),
        }


def statistics(frames: list[Frame], depths: list[Array]) -> dict[str, str]:
    """Return the table's cells for one depth image of each frame."""
    parts = defaultdict(list)
    for frame, depth in zip(frames, depths, strict=True):
        for name, values in frame.samples(depth).items():
            parts[name].append(values)
    pooled = {name: np.concatenate(values) for name, values in parts.items()}
    return {
        "Arm read too far, median (mm)": f"{np.median(pooled['error']):.1f}",
        "The same, 5th and 95th percentile": "{:.0f}, {:.0f}".format(
            *np.percentile(pooled["error"], [5, 95])
        ),
        "Roughness over 0.3 degrees, median (mm)": f"{np.median(pooled['roughness']):.1f}",
        "Outline fattened, median (mm)": f"{np.median(pooled['width']):.0f}",
        "The same, 95th percentile": f"{np.percentile(pooled['width'], 95):.0f}",
        "Flying pixels beside the arm": f"{pooled['flying'].mean():.2%}",
        "No reading left of the arm": f"{pooled['lost left'].mean():.0%}",
        "No reading right of the arm": f"{pooled['lost right'].mean():.0%}",
        "No reading on the arm": f"{pooled['lost'].mean():.1%}",
    }


def draw(path: Path, pairs: list[tuple[Frame, Array]]) -> None:
    """Draw a row for each frame: real and simulated depth, then the error of each on the arm."""
    figure, rows = plt.subplots(len(pairs), 4, figsize=(20, 5 * len(pairs)), squeeze=False, layout="tight")
    for axes, (frame, simulated) in zip(rows, pairs, strict=True):
        (crop,) = ndimage.find_objects((frame.distance < BAND_RAD * frame.camera.fx).astype(int))
        middle = np.nanmedian(frame.rendered)
        for column, (name, depth) in enumerate({"real": frame.real, "simulated": simulated}.items()):
            axes[column].imshow(depth[crop], "turbo", vmin=middle - 0.4, vmax=middle + 1.5)
            axes[column].contour(frame.arm[crop], [0.5], colors="black", linewidths=0.6)
            axes[column].set_title(f"{name} depth")
            axes[column + 2].imshow((depth - frame.rendered)[crop], "coolwarm", vmin=-0.05, vmax=0.05)
            axes[column + 2].set_title(f"{name} error, to 5 cm")
    figure.savefig(path)


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    for profile in PROFILES:
        parser.add_argument(f"--{profile}", type=Path, help="a folder of captures of an arm in free air")
    parser.add_argument("--picture", type=Path, help="where to draw the first capture of each")
    given = parser.parse_args()
    rng, columns, pairs = np.random.default_rng(0), {}, []
    for profile in PROFILES:
        if folder := getattr(given, profile):
            frames = [Frame(*read_capture(image.parent)) for image in sorted(folder.glob("*/depth.png"))]
            if not frames:
                parser.error(f"{folder} holds no captures")
            simulated = [frame.simulated(profile, rng) for frame in frames * REPEATS]
            columns[f"{profile}, real"] = statistics(frames, [frame.real for frame in frames])
            columns[f"{profile}, simulated"] = statistics(frames * REPEATS, simulated)
            pairs.append((frames[0], simulated[0]))
    if not columns:
        parser.error("give the captures of at least one camera")
    print(f"| Measure | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for name in next(iter(columns.values())):
        print(f"| {name} | {' | '.join(column[name] for column in columns.values())} |")
    if given.picture:
        draw(given.picture, pairs)


if __name__ == "__main__":
    main()
