import numpy as np
import pytest
from moveit_parts import box, scene_fields

from kinema4d_ros import InputError
from kinema4d_ros.robot.bodies import base_T_frame, body_mesh
from kinema4d_ros.robot.planning_scene import PlanningScene

CUP = box("cup", "base", (0.1, 0.2, 0.3), (1, 2, 3))


def names(bodies):
    return [body.name for body in bodies]


def test_diffs_attach_detach_and_move_as_moveit_sends_them():
    scene = PlanningScene().updated(scene_fields([CUP, CUP | {"id": "table"}], allowed=[("hand", "cup")]))
    joints = {"is_diff": True, "joint_state": {"name": ["a"]}}
    attach = joints | scene_fields(held=[CUP])["robot_state"]
    scene = scene.updated({"is_diff": True, "robot_state": attach}).updated(
        {"is_diff": True, "robot_state": joints}
    )
    assert (names(scene.world), names(scene.held), scene.allows("cup", "hand")) == (["table"], ["cup"], True)
    assert PlanningScene().updated(scene.to_mapping()) == scene

    detach = joints | {"attached_collision_objects": [{"object": {"id": "cup", "operation": b"\x01"}}]}
    scene = scene.updated({"is_diff": True, "robot_state": detach, "world": {"collision_objects": [CUP]}})
    assert (names(scene.world), scene.held) == (["cup", "table"], ())
    moved = {"id": "cup", "operation": "\x03", "pose": {"position": {"x": 5}}}
    scene = scene.updated(
        {"is_diff": True, "world": {"collision_objects": [moved, {"id": "table", "operation": 1}]}}
    )
    (cup,) = scene.world
    assert np.allclose(body_mesh(cup).vertices.max(axis=0), (5.05, 0.1, 0.15))
    assert scene.updated({}) == PlanningScene()


def test_the_matrix_wins_over_its_defaults():
    matrix = scene_fields(allowed=[("a", "b"), ("c", "b")])["allowed_collision_matrix"]
    defaults = {"default_entry_names": ["a", "d"], "default_entry_values": [True, False]}
    scene = PlanningScene().updated({"allowed_collision_matrix": matrix | defaults})
    assert [scene.allows("a", other) for other in "bcde"] == [True, False, False, True]
    assert not scene.allows("b", "e")


@pytest.mark.parametrize(
    ("shapes", "low", "high"),
    [
        ({"primitives": [{"type": 2, "dimensions": [0.2]}]}, (-0.2, -0.2, -0.2), (0.2, 0.2, 0.2)),
        ({"primitives": [{"type": 3, "dimensions": [0.6, 0.1]}]}, (-0.1, -0.1, -0.3), (0.1, 0.1, 0.3)),
        ({"primitives": [{"type": 4, "dimensions": [0.6, 0.1]}]}, (-0.1, -0.1, -0.3), (0.1, 0.1, 0.3)),
        ({"planes": [{"coef": [0, 0, 2, -1]}]}, (-20, -20, 0.5), (20, 20, 0.5)),
        (
            {
                "meshes": [
                    {
                        "vertices": [dict(zip("xyz", row, strict=True)) for row in np.eye(3)],
                        "triangles": [{"vertex_indices": [0, 1, 2]}],
                    }
                ],
                "mesh_poses": [{"position": {"z": 1}}],
            },
            (0, 0, 1),
            (1, 1, 2),
        ),
    ],
)
def test_every_shape_has_the_size_that_its_message_defines(shapes, low, high):
    (body,) = PlanningScene().updated(scene_fields([{"id": "thing"} | shapes])).world
    vertices = body_mesh(body).vertices
    assert np.allclose([vertices.min(axis=0), vertices.max(axis=0)], [low, high], atol=0.003)


def test_a_virtual_joint_places_the_world_and_a_broken_shape_is_named():
    from cells import probe

    virtual = {"header": {"frame_id": "odom"}, "transforms": [{"translation": {"x": 2.0}}]}
    fields = scene_fields(
        [CUP | {"header": {"frame_id": "odom"}, "primitives": [{"type": 1, "dimensions": [1]}]}]
    )
    scene = PlanningScene().updated(fields | {"robot_state": {"multi_dof_joint_state": virtual}})
    assert base_T_frame(scene.world[0], scene, probe(), None)[0, 3] == -2
    with pytest.raises(InputError, match="'cup' cannot be used"):
        body_mesh(scene.world[0])
