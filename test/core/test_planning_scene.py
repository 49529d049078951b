import numpy as np
import pytest
from cells import probe
from moveit_parts import box, scene_fields

from kinema4d_ros import InputError
from kinema4d_ros.core.planning_scene import PlanningScene
from kinema4d_ros.core.text import read_documents
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.robot.object_shapes import object_parts
from kinema4d_ros.robot.parts import mesh_of
from kinema4d_ros.robot.placing import placed
from kinema4d_ros.sim.demo_cell import HOME, demo_urdf

CUP = box("cup", "base", (0.1, 0.2, 0.3), (1, 2, 3))
CUBE = {"type": 1, "dimensions": [0.1, 0.1, 0.1]}
REMOVE, APPEND, MOVE = b"\x01", 2, "\x03"


def at(x, y=0, z=0):
    return {"position": {"x": x, "y": y, "z": z}}


def world(*objects):
    return {"is_diff": True, "world": {"collision_objects": list(objects)}}


def hand(joints, *attached, is_diff=True):
    state = {"joint_state": {"name": list("xyz"), "position": joints}, "is_diff": is_diff}
    return {"is_diff": True, "robot_state": state | {"attached_collision_objects": list(attached)}}


def folded(*messages):
    scene = PlanningScene()
    for message in messages:
        scene = scene.updated(message)
    return scene


def boxes(scene, robot=None, positions=(9, 9, 9)):
    """The corners of each object's box: in the base frame, or in its link's if it is held."""
    scene = placed(scene, robot or probe(), np.array(positions, float))
    meshes = {
        (one.name, one.link): mesh_of(object_parts(one)).vertices for one in (*scene.world, *scene.attached)
    }
    return {key: np.array([mesh.min(axis=0), mesh.max(axis=0)]) for key, mesh in meshes.items()}


def centres(*messages):
    return {key: corners.mean(axis=0).round(6).tolist() for key, corners in boxes(folded(*messages)).items()}


def test_a_move_replaces_the_objects_pose_and_its_shapes_poses_if_it_gives_them():
    lone = {"id": "a", "header": {"frame_id": "base"}, "primitives": [CUBE], "primitive_poses": [at(1)]}
    move = {"id": "a", "header": {"frame_id": "base"}, "operation": MOVE}
    assert centres(world(lone, move | {"pose": at(0, 2)})) == {("a", ""): [0, 2, 0]}
    assert centres(world(lone | {"pose": at(5)}, move | {"pose": at(0, 2)})) == {("a", ""): [1, 2, 0]}
    assert centres(world(lone, move | {"primitive_poses": [at(0, 0, 3)]})) == {("a", ""): [0, 0, 3]}
    with pytest.raises(InputError, match="2 poses for 1 shapes"):
        folded(world(lone, move | {"primitive_poses": [at(0), at(1)]}))


def test_appended_shapes_go_into_the_frame_that_the_object_has():
    more = {"id": "cup", "operation": APPEND, "pose": at(7), "primitives": [CUBE], "primitive_poses": [at(1)]}
    np.testing.assert_allclose(boxes(folded(world(CUP, more)))["cup", ""][:, 0], (0.95, 2.05))


def test_an_object_is_picked_up_by_name_and_left_where_it_is_let_go():
    grasp = hand([1, 2, 3.5], {"link_name": "z", "object": {"id": "cup"}, "weight": 2.0})
    assert centres(world(CUP), grasp) == {("cup", "z"): [0, 0, -0.5]}
    release = {"object": {"id": "cup", "operation": REMOVE}}
    carried_on = world(CUP), grasp, hand([0, 0, 1], release), hand([5, 5, 5])
    assert centres(*carried_on) == {("cup", ""): [0, 0, 0.5]}
    assert ("cup", "z") in centres(world(CUP), grasp, hand([0, 0, 1], release | {"link_name": "x"}))
    # MoveIt reports what is held without its weight.
    reported = scene_fields(attached=[box("cup", "z", (0.1, 0.2, 0.3), (0, 0, -0.5))])
    assert folded(world(CUP), grasp, reported).attached[0].weight == 2


def test_objects_are_placed_in_links_objects_subframes_and_fixed_frames_as_those_then_were():
    jig = CUP | {"subframe_names": ["slot"], "subframe_poses": [at(0.5)]}
    edge = {"header": {"frame_id": "map"}, "child_frame_id": "base", "transform": {"translation": {"y": 4}}}
    added = [box(frame + "'s", frame, (1, 1, 1), (0, 0, 1)) for frame in ("z", "cup", "cup/slot", "map")]
    found = centres(
        hand([0.1, 0.2, 0.3]) | {"fixed_frame_transforms": [edge]},
        world(jig, *added, {"id": "cup", "operation": REMOVE}),
        hand([5, 5, 5]),
    )
    expected = {"z's": [0.1, 0.2, 1.3], "cup's": [1, 2, 4], "cup/slot's": [1.5, 2, 4], "map's": [0, 4, 1]}
    assert {name: centre for (name, _), centre in found.items()} == expected


def test_what_was_allowed_to_touch_an_object_ends_with_it():
    scene = folded(scene_fields([CUP], allowed=[("z", "cup")]))
    assert scene.updated(world(CUP)).allows("z", "cup")
    assert not scene.updated(world({"id": "cup", "operation": REMOVE}, CUP)).allows("z", "cup")


def test_a_real_move_groups_diffs_fold_into_the_scenes_that_it_then_reported(data):
    robot, scene, steps = Robot(demo_urdf()), PlanningScene(), 0
    for path in sorted((data / "move_group" / "diffs").glob("*.yaml")):
        (message,) = read_documents(path)
        message = message.get("scene", message)
        if "fetched" not in path.name or not steps:
            scene, steps = scene.updated(message), steps or 1
            continue
        fetched, steps = PlanningScene().updated(message), steps + 1
        ours, theirs = boxes(scene, robot, HOME), boxes(fetched, robot, HOME)
        assert ours.keys() == theirs.keys(), path.name
        assert all(np.allclose(ours[key], theirs[key], atol=1e-6) for key in ours), path.name
        assert (scene.matrix.allowed, scene.padding) == (fetched.matrix.allowed, fetched.padding), path.name
        saved = PlanningScene().updated(placed(scene, robot, HOME).to_mapping())
        assert all(np.allclose(ours[key], corners) for key, corners in boxes(saved, robot, HOME).items())
    assert steps == 20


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
    found = boxes(folded(scene_fields([{"id": "thing"} | shapes])))
    assert np.allclose(found["thing", ""], [low, high], atol=0.003)


def test_a_virtual_joint_places_the_world():
    virtual = {"header": {"frame_id": "odom"}, "transforms": [{"translation": {"x": 2.0}}]}
    state = {"is_diff": True, "robot_state": {"multi_dof_joint_state": virtual}}
    assert centres(world(CUP | {"header": {"frame_id": "odom"}}), state) == {("cup", ""): [-1, 2, 3]}


@pytest.mark.parametrize(
    ("message", "said"),
    [
        (world(CUP | {"primitives": [{"type": 1, "dimensions": [1]}]}), "'cup' cannot be used"),
        (world(CUP | {"operation": 7}), "operation 7"),
        (world(CUP | {"primitive_pose": [at(1)]}), "field 'primitive_pose'"),
        (world(CUP | {"pose": {"positon": {"x": 1}}}), "field 'positon'"),
        ({"world": {"collision_object": [CUP]}}, "field 'collision_object'"),
        ({"link_padding": [{"link_name": "hnad", "padding": 0.1}]}, "pads or scales 'hnad'"),
    ],
)
def test_what_cannot_be_used_is_named(message, said):
    with pytest.raises(InputError, match=said):
        centres(message)
