"""Episodes from bags. How the objects moved is recovered from the recorded colour and depth."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from kinema4d_ros.errors import InputError
from kinema4d_ros.files.bag_episodes import bag_episodes
from kinema4d_ros.files.bags import bag_robot, is_bag
from kinema4d_ros.files.captures import copy_meshes
from kinema4d_ros.files.cases import BagOptions
from kinema4d_ros.files.episodes import Episode, write_episode
from kinema4d_ros.geometry import interpolate_poses, inverse
from kinema4d_ros.models.wan.tracking import TRACKED, Tracker
from kinema4d_ros.models.wan.view import View, robot_mesh
from kinema4d_ros.parallel import process_map
from kinema4d_ros.pointmap.render import render
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.scene.depth import without_flying_pixels
from kinema4d_ros.scene.observation import depth_in_metres
from kinema4d_ros.scene.perception import perceive

_NOISE = 0.007  # m, with the calibration's error


def import_bags(
    bags: Sequence[Path],
    out: Path,
    options: BagOptions,
    split: str,
    workers: int,
    report: Callable[[str], None],
) -> int:
    """Write an episode for each executed plan, unless `out` has it. Returns how many the bags hold."""
    for bag in bags:
        if not is_bag(bag):
            raise InputError(f"{bag} is no bag: give a ROS 2 bag's folder, or a .bag, .mcap or .db3 file.")
    out.mkdir(parents=True, exist_ok=True)
    total = 0
    for count, notes in process_map(partial(_import_bag, out, options, split), bags, "Importing", workers):
        total += count
        for note in notes:
            report(note)
    if not total:
        raise InputError("No plan in these bags gave an episode: see the reasons above.")
    return total


def with_recovered_motion(robot: Robot, episode: Episode) -> Episode:
    """The episode with the objects that the product finds, tracked. One that is lost is left out."""
    scene = perceive(robot, episode.observation())
    if not scene.objects:
        return episode
    camera, optical_T_base = scene.observation.camera, inverse(episode.base_T_optical)
    tracker, mesh, coarse = (
        Tracker(scene, View.of(scene, *camera.shape), _NOISE),
        robot_mesh(scene),
        camera.every(2),
    )
    links = robot.link_poses(episode.positions(robot, episode.frame_times))
    for time, color, millimetres, base_T_link in zip(
        episode.frame_times, episode.color, episode.depth, links, strict=True
    ):
        depth = np.where(millimetres > 0, depth_in_metres(millimetres), np.nan)
        depth = without_flying_pixels(depth, camera)[TRACKED]
        drawn = render(mesh, optical_T_base @ base_T_link, coarse)
        tracker.add(time, color[TRACKED], coarse.rays * depth[..., None], drawn.depth)
    motions = tracker.motions
    lost = [k for k in tracker.lost if (motions[:, k] != np.eye(4)).any()]
    kept = [k for k in range(len(scene.objects)) if k not in lost]
    numbers = np.full(len(scene.objects) + 1, -1, np.int16)
    numbers[kept] = range(len(kept))
    paths = [
        interpolate_poses(episode.frame_times, motions[:, k], episode.times, scene.objects[k].centre)
        for k in kept
    ]
    return replace(
        episode,
        object_mask=numbers[scene.owner],
        object_motion=np.array(paths, np.float32).reshape(len(kept), len(episode.times), 4, 4).swapaxes(0, 1),
        source=episode.source | {"lost_objects": len(lost)},
    )


def _import_bag(out: Path, options: BagOptions, split: str, bag: Path) -> tuple[int, list[str]]:
    notes: list[str] = []
    count = 0
    try:
        robot = bag_robot(bag, options.urdf)
        copy_meshes(robot, out)
        for episode in bag_episodes(
            bag, robot, options, lambda why: notes.append(f"Skipped in {bag}: {why}")
        ):
            # The stamp keeps two bags of one name apart.
            path = out / f"{bag.resolve().stem}-{episode.source['began']:.3f}.npz"
            if not path.exists():
                episode.source["split"] = split
                write_episode(path, with_recovered_motion(robot, episode))
            count += 1
    except InputError as error:
        notes.append(f"Skipped: {error}")
    return count, notes
