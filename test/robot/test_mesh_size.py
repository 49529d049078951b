import pytest
import trimesh

from kinema4d_ros import InputError
from kinema4d_ros.core import bounds
from kinema4d_ros.robot.mesh_size import count_triangles, require_small_meshes

SPHERE = trimesh.creation.icosphere(1)
COLLADA = """<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema">
<library_geometries>
  <geometry id="quads"><mesh><polylist count="2"><vcount>4 5</vcount></polylist></mesh></geometry>
  <geometry id="unused"><mesh><triangles count="1000"/></mesh></geometry>
</library_geometries>
<library_nodes><node id="n0"><instance_geometry url="#quads"/></node>{}</library_nodes>
<library_visual_scenes><visual_scene id="s"><node><instance_node url="#n40"/></node></visual_scene>
</library_visual_scenes><scene><instance_visual_scene url="#s"/></scene></COLLADA>"""


@pytest.mark.parametrize("kind", ["stl", "stl_ascii", "obj", "dae", "ply", "glb"])
def test_the_count_is_that_of_the_mesh(tmp_path, kind):
    SPHERE.export(path := tmp_path / f"sphere.{kind[:3].upper()}", file_type=kind)
    assert count_triangles(path) == 80
    path.write_bytes(b"damaged")
    assert count_triangles(path) == 0


def test_polygons_count_as_their_triangles_and_parts_as_often_as_they_are_placed(tmp_path):
    (tmp_path / "a.obj").write_text("f 1 2 3 4 # 5 6\r\n# f 1 2 3\n\tf -1/1 -2/2 -3/3\nfoo 1 2 3\n")
    assert count_triangles(tmp_path / "a.obj") == 3
    doubling = (f'<node id="n{n + 1}">' + f'<instance_node url="#n{n}"/>' * 2 + "</node>" for n in range(40))
    (tmp_path / "a.dae").write_text(COLLADA.format("".join(doubling)))
    assert count_triangles(tmp_path / "a.dae") == 5 * 2**40


def test_a_robot_is_limited_in_the_sum_of_its_meshes(tmp_path, monkeypatch):
    SPHERE.export(path := tmp_path / "sphere.obj")
    monkeypatch.setattr(bounds, "TRIANGLES", 160)
    require_small_meshes([path] * 2)
    with pytest.raises(InputError, match="robot has 240 triangles"):
        require_small_meshes([path] * 3)
    monkeypatch.setattr(bounds, "TRIANGLES", 79)
    with pytest.raises(InputError, match=r"sphere\.obj has 80 triangles"):
        require_small_meshes([path])
    monkeypatch.setattr(bounds, "MESH_BYTES", 100)
    with pytest.raises(InputError, match="bytes, over the limit"):
        require_small_meshes([path])
