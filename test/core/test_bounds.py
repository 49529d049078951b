import struct
import zlib

import numpy as np
import pytest
from cells import TALL, URDF, observe, path, probe, write_capture

from kinema4d_ros import InputError, read_capture, read_plan
from kinema4d_ros.core.plan_layout import plan_from_mapping
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.robot.spline import TrajectorySpline

BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 45))


@pytest.mark.parametrize(
    ("text", "words"),
    [(BOMB, "aliases repeat"), ("a: &a [*a]", "aliases"), ("a: " + "[" * 900, "nests 51 deep")],
    ids=["aliases", "loop", "nesting"],
)
def test_yaml_that_would_explode_is_refused(tmp_path, text, words):
    (tmp_path / "plan.yaml").write_text(text)
    with pytest.raises(InputError, match=words):
        read_plan(tmp_path / "plan.yaml")


def test_ordinary_aliases_are_read(tmp_path):
    points = "[{positions: &at [1], time_from_start: 1}, {positions: *at, time_from_start: 2}]"
    (tmp_path / "plan.yaml").write_text(f"joint_names: [x]\npoints: {points}")
    assert read_plan(tmp_path / "plan.yaml").trajectories[0].points[1].positions == (1,)


def test_plans_are_bounded_in_points_and_in_time():
    with pytest.raises(InputError, match="20,001 points"):
        plan_from_mapping({"joint_names": ["x"], "points": [None] * 20_001})
    with pytest.raises(InputError, match="lasts 601 s"):
        TrajectorySpline(probe(), path((0, 0, 0.2), seconds=601), np.zeros(3))


def test_descriptions_are_bounded_in_size_entities_and_triangles(tmp_path):
    with (tmp_path / "scan.stl").open("wb") as file:
        file.write(bytes(80) + struct.pack("<I", 5_000_001))
        file.truncate(84 + 50 * 5_000_001)
    for urdf, words in (
        ('<!DOCTYPE robot [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;">]>' + URDF, "XML entity"),
        (URDF + " " * 11_000_000, "characters, over the limit"),
        (
            URDF.replace("</robot>", "".join(f'<link name="{n}"/>' for n in range(2000)) + "</robot>"),
            "2,004 links",
        ),
        (URDF.replace('<box size="0.02 0.02 0.08"/>', '<mesh filename="scan.stl"/>'), "5,000,001 triangles"),
    ):
        with pytest.raises(InputError, match=words):
            Robot(urdf, [tmp_path])


@pytest.mark.parametrize("side", [5000, 60_000])
def test_a_huge_image_is_refused_by_its_header(tmp_path, side):
    image = write_capture(tmp_path, observe(TALL)) / "color.png"
    old = image.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + old[24:29]
    image.write_bytes(old[:12] + header + struct.pack(">I", zlib.crc32(header)) + old[33:])
    with pytest.raises(InputError, match="pixels, over the limit"):
        read_capture(tmp_path)
