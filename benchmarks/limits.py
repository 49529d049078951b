"""Time and memory of `kinema4d predict` on inputs just past each stated limit, far past it, and under it.

Each run is a process of its own, whose address space is capped. Its time is processor time, and
includes starting Python.
"""

import argparse
import io
import json
import os
import resource
import struct
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from rosbags import rosbag2

from kinema4d_ros.core import bounds

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))
from cells import TALL, URDF, observe, write_capture

Writer = Callable[[Path], list[str] | None]
XACRO = '<robot name="r" xmlns:xacro="http://www.ros.org/wiki/xacro">{}</robot>'
STL_FACET = "facet normal 0 0 1\nouter loop\nvertex 0 0 0\nvertex 1 0 0\nvertex 0 1 0\nendloop\nendfacet\n"


def write(path: Path, *parts: str | Iterable[str]) -> None:
    """Write the parts one after another."""
    with path.open("w") as file:
        for part in parts:
            file.writelines([part] if isinstance(part, str) else part)


def repeated(text: str, count: int) -> Iterable[str]:
    """The text `count` times, in pieces."""
    return (text * min(10_000, count - done) for done in range(0, count, 10_000))


def plan(folder: Path, points: int = 2, seconds: float = 2, as_json: bool = False) -> None:
    """The probe rises by 10 cm."""
    rows = ((0.12 + 0.1 * n / (points - 1), seconds * n / (points - 1)) for n in range(points))
    if as_json:
        listed = [{"positions": [-0.15, 0, z], "time_from_start": at} for z, at in rows]
        write(folder / "plan.yaml", json.dumps({"joint_names": list("xyz"), "points": listed}))
    else:
        lines = (f"- positions: [-0.15, 0.0, {z}]\n  time_from_start: {at}\n" for z, at in rows)
        write(folder / "plan.yaml", "joint_names: [x, y, z]\npoints:\n", lines)


def wide_plan(folder: Path) -> None:
    """The most points, for 14 joints with velocities and accelerations, as `ros2 topic echo` prints them."""
    names = [*"xyz", *(f"j{n}" for n in range(11))]
    joints = "".join(
        f'<link name="{name}"/><joint name="{name}" type="continuous"><parent link="z"/>'
        f'<child link="{name}"/></joint>'
        for name in names[3:]
    )
    write(folder / "robot.urdf", URDF.replace("</robot>", joints + "</robot>"))
    write(folder / "joints.yaml", json.dumps(dict.fromkeys(names, 0) | {"x": -0.15, "z": 0.12}))
    rng = np.random.default_rng(0)

    def point(n: int) -> str:
        values = rng.normal(0, 1e-9, (3, len(names)))
        values[0, :3] += (-0.15, 0, 0.12)
        positions, velocities, accelerations = ("".join(f"  - {v}\n" for v in row) for row in values)
        return (
            f"- positions:\n{positions}  velocities:\n{velocities}  accelerations:\n{accelerations}"
            f"  effort: []\n  time_from_start:\n    sec: {n // 1000}\n    nanosec: {n % 1000 * 10**6}\n"
        )

    write(folder / "plan.yaml", f"joint_names: {names}\npoints:\n", map(point, range(bounds.PLAN_POINTS)))


def scene(folder: Path, side: int) -> None:
    """A planning scene that holds a sheet of 2 side² triangles, as `ros2 topic echo` prints it."""
    places = np.linspace(0.5, 1, side + 1)
    corners = (row * (side + 1) + column for row in range(side) for column in range(side))
    triangles = (t for n in corners for t in ((n, n + 1, n + side + 1), (n + 1, n + side + 2, n + side + 1)))
    pose = "{position: {x: 0, y: 0, z: 0}, orientation: {x: 0, y: 0, z: 0, w: 1}}"
    write(
        folder / "planning_scene.yaml",
        "world:\n  collision_objects:\n  - id: sheet\n    header: {frame_id: base}\n",
        f"    pose: {pose}\n    mesh_poses: [{pose}]\n    meshes:\n    - triangles:\n",
        ("      - vertex_indices:\n" + "".join(f"        - {n}\n" for n in t) for t in triangles),
        "      vertices:\n",
        (f"      - x: {x}\n        y: {y}\n        z: 0.5\n" for x in places for y in places),
    )


def bag(folder: Path, points: int) -> list[str]:
    """One JointTrajectory in an MCAP bag, as CDR: a header, three names, and the same point repeated."""
    from kinema4d_ros.formats.bags import message_types

    names = b"".join(struct.pack("<I2s2x", 2, name) for name in (b"x", b"y", b"z"))
    head = b"\0\1\0\0" + struct.pack("<8xI4xI", 1, 3) + names + struct.pack("<I", points)
    first, later = (struct.pack(f"<I{gap}x3d20x", 3, -0.15, 0, 0.12) for gap in (4, 0))
    with rosbag2.Writer(folder / "bag", version=9, storage_plugin=rosbag2.StoragePlugin.MCAP) as writer:
        kind = "trajectory_msgs/msg/JointTrajectory"
        connection = writer.add_connection("/plan", kind, typestore=message_types())
        writer.write(connection, 0, head + first + later * (points - 1))
    return ["--trajectory", str(folder / "bag")]


def image(folder: Path, name: str, side: int) -> None:
    """A square image, of which only the header is true."""
    path = folder / name
    path.with_suffix(".png").unlink()
    if path.suffix == ".npy":
        np.lib.format.open_memmap(path, "w+", np.float32, (side, side))
        return
    content = io.BytesIO(cv2.imencode(path.suffix, np.zeros((8, 8, 3), np.uint8))[1].tobytes())
    if path.suffix == ".png":
        header = b"IHDR" + struct.pack(">II", side, side) + content.getvalue()[24:29]
        content.seek(12)
        content.write(header + struct.pack(">I", zlib.crc32(header)))
    else:
        content.seek(content.getvalue().index(b"\xff\xc0") + 5)
        content.write(struct.pack(">HH", side, side))
    path.write_bytes(content.getvalue())


def mesh(folder: Path, suffix: str, triangles: int, uses: int = 1) -> None:
    """The probe is drawn by a mesh file."""
    path = folder / f"scan.{suffix}"
    visual = f'<visual><geometry><mesh filename="{path.name}"/></geometry></visual>'
    write(folder / "robot.urdf", URDF.replace("</visual>", "</visual>" + visual * uses))
    if suffix == "STL":
        path.write_bytes(bytes(80) + struct.pack("<I", triangles))
        os.truncate(path, 84 + 50 * triangles)
    elif suffix == "stl":
        write(path, "solid a\n", repeated(STL_FACET, triangles), "endsolid a\n")
    elif suffix == "obj":
        write(path, "v 0 0 0\nv 1 0 0\nv 0 1 0\n", repeated("f 1 2 3\n", triangles))
    else:
        write(
            path,
            '<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">'
            '<library_geometries><geometry id="g"><mesh><source id="p"><float_array id="a" count="9">'
            '0 0 0 1 0 0 0 1 0</float_array><technique_common><accessor source="#a" count="3" stride="3">'
            '<param name="X"/><param name="Y"/><param name="Z"/></accessor></technique_common></source>'
            '<vertices id="v"><input semantic="POSITION" source="#p"/></vertices>'
            f'<triangles count="{triangles}"><input semantic="VERTEX" source="#v" offset="0"/><p>',
            repeated("0 1 2 ", triangles),
            "</p></triangles></mesh></geometry></library_geometries><library_visual_scenes>"
            '<visual_scene id="s"><node><instance_geometry url="#g"/></node></visual_scene>'
            '</library_visual_scenes><scene><instance_visual_scene url="#s"/></scene></COLLADA>',
        )


def links(folder: Path, count: int) -> None:
    """Frames fixed to the base, up to `count` links in all."""
    added = "".join(
        f'<link name="{n}"/><joint name="{n}" type="fixed"><parent link="base"/><child link="{n}"/></joint>'
        for n in range(count - 4)
    )
    write(folder / "robot.urdf", URDF.replace("</robot>", added + "</robot>"))


def sized(folder: Path, name: str, size: int) -> None:
    """Pad the file with zeros."""
    os.truncate(folder / name, size)


def text(folder: Path, name: str, *parts: str | Iterable[str]) -> None:
    """Replace the file."""
    write(folder / name, *parts)


def doubling(levels: int) -> str:
    """YAML whose aliases double at each level."""
    return "a0: &a0 [1, 1]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, levels))


def cases() -> dict[str, Writer]:
    """What each case writes into a good capture. A writer may return further arguments."""
    found: dict[str, Writer] = {"legal: 2 points": plan}

    def add(name: str, writer: Callable[..., object], *counts: int) -> None:
        for count in counts:
            found[name.format(f"{count:,}")] = partial(writer, n=count)

    found["legal: 20,000 points of 14 joints"] = wide_plan
    found["legal: a planning scene of 405,000 triangles"] = partial(scene, side=450)
    found["legal: 2,000 links"] = partial(links, count=bounds.LINKS)
    add("legal: {} s", lambda f, n: plan(f, seconds=n), 600)
    add("plan: {} points of YAML", lambda f, n: plan(f, n), 20_001, 600_000)
    add("plan: {} points of JSON", lambda f, n: plan(f, n, as_json=True), 20_001, 600_000)
    add("plan: {} points in a bag", lambda f, n: bag(f, n), 20_001, 6_000_000)
    add("plan: {} s", lambda f, n: plan(f, seconds=n), 601, 10**9)
    for name in ("color.png", "color.jpg", "depth.png", "depth.npy"):
        add(f"image: {name}, {{}} wide", lambda f, n, name=name: image(f, name, n), 4097, 60_000)
    add("image: {} bytes", lambda f, n: sized(f, "color.png", n), bounds.FILE_BYTES + 1, 2**31 - 1)
    add("mesh: {} triangles of binary STL", lambda f, n: mesh(f, "STL", n), 5_000_001, 100_000_000)
    add("mesh: {} triangles of ASCII STL", lambda f, n: mesh(f, "stl", n), 5_000_001)
    add("mesh: twice {} triangles of ASCII STL", lambda f, n: mesh(f, "stl", n, uses=2), 2_500_001)
    add("mesh: {} triangles of OBJ", lambda f, n: mesh(f, "obj", n), 5_000_001, 39_000_000)
    add("mesh: {} triangles of DAE", lambda f, n: mesh(f, "dae", n), 5_000_001, 52_000_000)
    add("urdf: {} bytes", lambda f, n: sized(f, "robot.urdf", n), bounds.XML_BYTES + 1, 2**33)
    add("urdf: {} links", lambda f, n: links(f, n), 2001, 90_000)
    for name, body in (("time", "${9**9**9}"), ("memory", "${'a' * 2**31}"), ("output", "${'a' * 2**24}")):
        found[f"xacro: {name}"] = lambda f, body=body: text(f, "robot.urdf", XACRO.format(body))
    add("yaml: {} bytes", lambda f, n: sized(f, "plan.yaml", n), bounds.YAML_BYTES + 1, 2**33)
    add("yaml: {} deep", lambda f, n: text(f, "plan.yaml", "a: ", repeated("[", n - 1)), 51, 60_000_000)
    add("yaml: aliases that double {} times", lambda f, n: text(f, "plan.yaml", doubling(n)), 18, 1000)
    add("yaml: {} numbers", lambda f, n: text(f, "plan.yaml", "a: [", repeated("0,", n), "]"), 33_000_000)
    add(
        "yaml: {} mappings", lambda f, n: text(f, "plan.yaml", "a: [", repeated("{a: 0},", n), "]"), 9_000_000
    )
    return found


def write_case(name: str, folder: Path) -> list[str]:
    """Write the case into the capture, and return the further arguments that it needs."""
    return cases()[name](folder) or []


def predict(folder: Path, arguments: list[str], cap: int, seconds: int) -> str:
    """Run the command. Describe its exit status, processor time, peak memory and first line."""

    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))

    command = [sys.executable, "-m", "kinema4d_ros", "predict", str(folder), "--out", str(folder / "out")]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen([*command, *arguments], stdout=log, stderr=log, preexec_fn=limit)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    lines = (folder / "log").read_text().replace(f"{folder}/", "").splitlines() or [""]
    said = lines[-1] if lines[0].startswith("Traceback") else lines[0]
    used = f"{usage.ru_utime + usage.ru_stime:5.1f} s {usage.ru_maxrss / 1024:5.0f} MB"
    return f"exit {process.returncode:2} {used}  {said}"


def main() -> None:
    """Print a line for each case."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run the cases whose names hold one of these words")
    parser.add_argument("--cap", type=float, default=2, help="GB of address space")
    parser.add_argument("--seconds", type=int, default=120, help="processor time after which a run is ended")
    given = parser.parse_args()
    for name in cases():
        if given.only and not any(word in name for word in given.only):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            folder = write_capture(Path(scratch) / "capture", observe(TALL))
            plan(folder)
            # A child inherits its parent's peak memory, so another process does the writing.
            with ProcessPoolExecutor(1) as pool:
                arguments = pool.submit(write_case, name, folder).result()
            print(f"{name:48}{predict(folder, arguments, int(given.cap * 2**30), given.seconds)}", flush=True)


if __name__ == "__main__":
    main()
