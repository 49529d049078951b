import numpy as np
import pytest
import trimesh

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.robot.link_sdf import SDF_PADDING_M, LinkSDF
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.sim.demo_cell import demo_urdf


def one_link(mesh, tag="visual"):
    return (
        f'<robot name="r"><link name="a"/><link name="b"><{tag}><geometry>{mesh}</geometry></{tag}></link>'
        '<joint name="j" type="continuous"><parent link="a"/><child link="b"/></joint></robot>'
    )


@pytest.mark.parametrize(
    "uri", ["package://kit/my box.STL", "packages/kit/my box.STL", "file://{}/my%20box.STL"]
)
@pytest.mark.parametrize("tag", ["visual", "collision"])
def test_mesh_paths_and_scale(tmp_path, uri, tag):
    folder = tmp_path / "packages" / "kit"
    folder.mkdir(parents=True)
    trimesh.creation.box((1, 1, 1)).export(folder / "my box.STL", file_type="stl")
    robot = Robot(one_link(f'<mesh filename="{uri.format(folder)}" scale="0.1 -0.2 0.3"/>', tag), [tmp_path])
    np.testing.assert_allclose(np.ptp(robot.mesh.vertices, axis=0), (0.1, 0.2, 0.3))


def test_collada_unit_is_applied_once_and_its_up_axis_not_at_all(tmp_path):
    text = trimesh.creation.box((10, 20, 30)).export(file_type="dae").decode()
    assert "<up_axis>Y_UP" in text
    (tmp_path / "box.dae").write_text(text.replace("<up_axis>", '<unit name="mm" meter="0.001"/><up_axis>'))
    robot = Robot(one_link('<mesh filename="box.dae"/>'), [tmp_path])
    np.testing.assert_allclose(np.ptp(robot.mesh.vertices, axis=0), (0.01, 0.02, 0.03), rtol=1e-5)


def test_collada_in_inches_with_a_scale_in_its_node(tmp_path):
    text = trimesh.creation.box((1, 2, 3)).export(file_type="dae").decode()
    text = text.replace("<up_axis>", '<unit name="inch" meter="0.0254"/><up_axis>')
    (tmp_path / "box.dae").write_text(
        text.replace("<instance_geometry", "<scale>2 1 1</scale><instance_geometry")
    )
    robot = Robot(one_link('<mesh filename="box.dae"/>'), [tmp_path])
    np.testing.assert_allclose(np.ptp(robot.mesh.vertices, axis=0), (0.0508, 0.0508, 0.0762), rtol=1e-5)


def test_a_missing_or_damaged_mesh_is_an_error_that_names_it(tmp_path):
    with pytest.raises(InputError, match=f"Searched: {tmp_path}/packages/kit/arm.stl"):
        Robot(one_link('<mesh filename="package://kit/arm.stl"/>'), [tmp_path])
    for name in ("arm.stl", "arm.dae"):
        (tmp_path / name).write_text("not a mesh")
        with pytest.raises(InputError, match=name):
            Robot(one_link(f'<mesh filename="{name}"/>'), [tmp_path])


@pytest.mark.parametrize("sides", [(0.1, 0.05, 0.2), (0.1, 0.1, 0.0005)])
def test_distance_field_matches_a_box_and_errs_towards_contact(sides):
    box = trimesh.creation.box(sides)
    sdf = LinkSDF.from_triangles(0, box.vertices, box.faces)
    points = np.random.default_rng(0).uniform(-0.2, 0.2, (40_000, 3))
    exact = np.linalg.norm(np.maximum(np.abs(points) - np.array(sides) / 2, 0), axis=1)
    error = sdf.distance(points) - exact
    assert error.max() < 0.001
    assert error[(exact > 0) & (exact < SDF_PADDING_M)].min() > -sdf.cell * 1.2


def test_furniture_in_the_urdf_is_not_the_robot():
    robot = Robot(demo_urdf())
    assert {robot.link_names[link] for link in robot.fixtures} == {"table", "camera_post"}
    assert {robot.link_names[link] for link in robot.hand_links} >= {"panda_leftfinger", "panda_hand"}
    assert robot.link_names.index("panda_link6") not in robot.hand_links
