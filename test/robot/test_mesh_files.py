"""Our readers against assimp, which RViz and MoveIt use, as coal links it."""

import re

import coal
import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree

from kinema4d_ros import InputError
from kinema4d_ros.robot.mesh_files import read_mesh

BODY = trimesh.creation.box((0.05, 0.06, 0.12))
NOZZLE = trimesh.creation.box((0.01, 0.01, 0.1)).apply_translation((0.02, 0, -0.2))


def ours(path):
    pieces = read_mesh(path)
    area = sum(trimesh.Trimesh(piece.vertices, piece.faces).area for piece in pieces)
    return np.concatenate([piece.vertices for piece in pieces]), area


def assert_same(points, others):
    assert KDTree(points).query(others)[0].max() < 1e-6
    assert KDTree(others).query(points)[0].max() < 1e-6


def assert_whole(path):
    points, area = ours(path)
    assert_same(points, np.concatenate([BODY.vertices, NOZZLE.vertices]))
    assert area == pytest.approx(BODY.area + NOZZLE.area)


@pytest.mark.parametrize("form", ["{}", "{}//1", "{}/1/1"])
def test_obj_indices_count_back_from_the_last_vertex_so_far(tmp_path, form):
    text = "mtllib gone.mtl\r\nvt 0 0\r\nvn 0 0 1\r\n"
    for part, written in ((NOZZLE, form), (BODY, "{}")):
        text += "o part\r\n" + "".join(f"v {x} {y} {z}\r\n" for x, y, z in part.vertices)
        text += "".join(f"f {' '.join(written.format(i - 8) for i in face)}\r\n" for face in part.faces)
    (path := tmp_path / "hand.OBJ").write_bytes(text.encode())
    assert_whole(path)
    assert_same(ours(path)[0], coal.MeshLoader().load(str(path)).vertices())


def two_part_collada():
    return trimesh.exchange.dae.export_collada([BODY, NOZZLE]).decode()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('(<instance_material [^>]*target="#)', r"\1gone"),
        ('<instance_effect url="#', '<instance_effect url="#gone'),
        (r"(?s)<library_materials>.*</library_materials>", ""),
        ("</node>", '<instance_light url="#gone"/></node>'),
    ],
)
def test_a_collada_part_is_kept_whatever_is_wrong_with_its_looks(tmp_path, old, new):
    text, count = re.subn(old, new, two_part_collada(), count=1)
    assert count
    (path := tmp_path / "hand.dae").write_text(text)
    assert_whole(path)


def test_a_collada_part_whose_triangles_are_missing_is_refused(tmp_path):
    text, count = re.subn(r'(<instance_geometry url="#)', r"\1gone", two_part_collada(), count=1)
    assert count
    (path := tmp_path / "hand.dae").write_text(text)
    with pytest.raises(InputError, match=r"hand\.dae"):
        read_mesh(path)


def test_gltf_is_y_up(tmp_path):
    y_up = trimesh.transformations.rotation_matrix(-np.pi / 2, (1, 0, 0))
    scene = trimesh.Scene()
    scene.add_geometry(BODY.copy().apply_transform(y_up))
    scene.add_geometry(NOZZLE, transform=y_up)
    (path := tmp_path / "hand.glb").write_bytes(content := scene.export(file_type="glb"))
    assert_whole(path)
    assert b'"mode":4' in content
    (path := tmp_path / "fan.glb").write_bytes(content.replace(b'"mode":4', b'"mode":6', 1))
    with pytest.raises(InputError, match="triangle fans"):
        read_mesh(path)


def test_the_real_arms_meshes_are_assimps(data):
    paths = sorted(data.glob("*/packages/**/link_1.dae")) + sorted(data.glob("xarm7*/packages/**/link1.*"))
    assert paths
    for path in paths:
        assert_same(ours(path)[0], coal.MeshLoader().load(str(path)).vertices())
