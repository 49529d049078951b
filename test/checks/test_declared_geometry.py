"""What the URDF, the SRDF and the planning scene declare, in the analytic cell."""

import struct
from dataclasses import replace

import numpy as np
import pytest
from cells import FLAT, START, TALL, URDF, kinds, observe, path, probe
from moveit_parts import box, scene_fields

from kinema4d_ros import Settings, check_plan
from kinema4d_ros.core.planning_scene import PlanningScene
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.robot.octomap import occupied_cells

UP = path((-0.15, 0, 0.6))  # takes the probe's top to 0.68 m
EVERYWHERE = (-1, -1, -1, 1, 1, 1)


def shape(tag, sides, centre):
    sides, centre = (" ".join(map(str, numbers)) for numbers in (sides, centre))
    return f'<{tag}><origin xyz="{centre}"/><geometry><box size="{sides}"/></geometry></{tag}>'


def with_link(name, parent, geometry, urdf=URDF):
    joint = f'<joint name="{name}" type="fixed"><parent link="{parent}"/><child link="{name}"/></joint>'
    return urdf.replace("</robot>", f'<link name="{name}">{geometry}</link>{joint}</robot>')


def srdf(*pairs):
    return (
        "<robot>" + "".join(f'<disable_collisions link1="{a}" link2="{b}"/>' for a, b in pairs) + "</robot>"
    )


def shelf(underside, thickness=0.001):
    return box("shelf", "base", (3, 3, thickness), (0, 0, underside + thickness / 2))


@pytest.fixture
def check(model):
    def run(plan, *messages, robot=None, seen=None, **chosen):
        scene = PlanningScene()
        for message in messages:
            scene = scene.updated(message)
        seen = seen or observe()
        return check_plan(
            robot or probe(), seen, plan, model, Settings(**chosen), planning_scene=scene
        ).verdict

    return run


def test_a_link_occupies_its_collision_geometry_and_is_drawn_by_its_visual(check):
    robot = Robot(
        URDF.replace("</visual>", "</visual>" + shape("collision", (0.01, 0.01, 0.1), (0, 0, -0.05)))
    )
    assert np.allclose(robot.mesh.vertices.min(axis=0), (-0.01, -0.01, 0))
    over = path((0.1, 0, 0.12))
    assert check(over, seen=observe(FLAT)).status == "safe"
    assert "contact" in kinds(check(over, robot=robot, seen=observe(FLAT)), "unsafe")
    assert check(UP, scene_fields([shelf(0.67)]), robot=robot).status == "unsafe"


def test_a_missing_collision_mesh_is_a_doubt_that_names_it(check):
    collision = '<collision><geometry><mesh filename="gone.stl"/></geometry></collision>'
    verdict = check(UP, robot=Robot(URDF.replace("</visual>", "</visual>" + collision)))
    assert (verdict.status, "gone.stl" in verdict.summary) == ("unknown", True)


@pytest.mark.parametrize(("underside", "status"), [(0.6995, "unsafe"), (0.7005, "safe")])
def test_a_wire_is_held_against_a_sheet_to_the_half_millimetre(check, underside, status):
    robot = Robot(with_link("wire", "z", shape("collision", (0.0005, 0.0005, 0.02), (0, 0, 0.09))))
    assert check(UP, scene_fields([shelf(underside)]), robot=robot).status == status


def test_an_object_counts_whole_though_the_camera_sees_only_its_foot(check):
    taller = scene_fields([box("post", "base", (0.05, 0.05, 0.26), (0, 0, 0.13))])
    over = path((-0.15, 0, 0.22), (0.1, 0, 0.22))
    assert check(over, seen=observe(TALL)).status == "safe"
    for chosen in ({}, {"allow_contact": True}):
        assert "planning scene's 'post'" in check(over, taller, seen=observe(TALL), **chosen).summary


def test_a_declared_object_that_is_seen_loose_may_be_pushed_where_that_is_allowed(check):
    flat = scene_fields([box("flat", "base", (0.08, 0.08, 0.04), (0, 0, 0.02))])
    nudge = path((-0.15, 0, 0.012), (-0.03, 0, 0.012))
    assert check(nudge, flat, seen=observe(FLAT), allow_contact=True).status == "safe"


@pytest.mark.parametrize(("underside", "status"), [(0.675, "safe"), (0.669, "unsafe"), (0.45, "unsafe")])
def test_a_region_allows_a_touch_and_no_way_through(check, underside, status):
    assert check(UP, scene_fields([shelf(underside)]), contact_regions=EVERYWHERE).status == status


@pytest.mark.parametrize(
    ("grown", "clear"),
    [
        ({"link_padding": [{"link_name": "z", "padding": 0.03}]}, 0.71),
        ({"link_scale": [{"link_name": "z", "scale": 1.5}]}, 0.70),
    ],
)
def test_padding_and_scale_enlarge_a_link_as_in_moveit(check, grown, clear):
    assert "padding" in check(UP, scene_fields([shelf(clear - 0.002)]) | grown).summary
    assert check(UP, scene_fields([shelf(clear + 0.002)]) | grown).status == "safe"


@pytest.mark.parametrize(
    ("overlap", "goal", "status"),
    [
        (0.003, (-0.15, 0, 0.08), "safe"),
        (0.003, (-0.15, 0, 0.13), "unsafe"),
        (0.02, (-0.15, 0, 0.08), "safe"),
        (0.02, (0, 0, 0.12), "unsafe"),
    ],
)
def test_a_link_that_starts_in_an_object_may_only_leave_it(check, overlap, goal, status):
    assert check(path(goal), scene_fields([shelf(0.2 - overlap, thickness=0.2)])).status == status


def test_a_held_objects_weight_counts_in_the_efforts(check):
    scene = scene_fields(attached=[box("load", "z", (0.02, 0.02, 0.02), (0, 0, 0.09))])
    scene["robot_state"]["attached_collision_objects"][0]["weight"] = 0.9
    assert check(UP, scene).status == "safe"
    scene["robot_state"]["attached_collision_objects"][0]["weight"] = 1.0
    (finding,) = [finding for finding in check(UP, scene).findings if finding.blocking]
    assert (finding.kind, finding.joint, finding.value) == ("effort_limit", "z", pytest.approx(9.81))


def test_an_object_that_is_named_without_its_shape_is_a_doubt(check):
    verdict = check(UP, {"is_diff": True, "world": {"collision_objects": [{"id": "guard", "operation": 3}]}})
    assert (verdict.status, "guard" in verdict.summary) == ("unknown", True)


def octree(cell, binary):
    """A tree whose one occupied leaf has these integer coordinates, as OctoMap writes it."""
    keys, data = np.add(cell, 2**15), b""
    for level in range(15, -1, -1):
        child = int(((keys >> level) & 1) @ (1, 2, 4))
        code = 3 if level else 2
        data += struct.pack("<H", code << 2 * child) if binary else struct.pack("<fB", 2.0, 1 << child)
    return data if binary else data + struct.pack("<fB", 2.0, 0)


@pytest.mark.parametrize("binary", [False, True])
def test_the_octomap_is_an_obstacle(check, binary):
    assert occupied_cells(octree((-8, 0, 30), binary), binary).tolist() == [[-7.5, 0.5, 30.5, 1]]
    for cell, status in (((-8, 0, 30), "unsafe"), ((-8, 1, 30), "safe")):
        data = np.frombuffer(octree(cell, binary), np.int8).tolist()
        tree = {"id": "OcTree", "binary": binary, "resolution": 0.02, "data": data}
        assert (
            check(UP, {"world": {"octomap": {"header": {"frame_id": "base"}, "octomap": tree}}}).status
            == status
        )


def test_only_declared_pairs_or_a_joints_own_two_links_may_touch(check):
    beam = shape("visual", (0.04, 0.04, 0.02), (0, 0, 0.66))
    own = URDF.replace('<link name="y"/>', f'<link name="y">{beam}</link>')
    bolted_on = with_link("beam", "y", beam)
    assert check(UP, robot=Robot(own)).status == "safe"
    assert "self_collision" in kinds(check(UP, robot=Robot(own, srdf=srdf(("x", "y")))), "unsafe")
    assert check(UP, robot=Robot(bolted_on)).summary.startswith("beam runs into z")
    allowing = Robot(bolted_on, srdf=srdf(("beam", "z")))
    assert check(UP, robot=allowing).status == "safe"
    assert check(UP, scene_fields(allowed=[("z", "cup")]), robot=allowing).status == "safe"
    assert check(UP, scene_fields(allowed=[("z", "cup"), ("beam", "cup")]), robot=allowing).status == "unsafe"


@pytest.mark.parametrize("gap", [0.002, -0.003])
def test_a_pair_that_starts_close_may_part_and_never_press_further(check, gap):
    robot = Robot(with_link("stop", "y", shape("collision", (0.04, 0.04, 0.04), (0, 0, 0.22 + gap))))
    seen = observe(((-0.17, -0.02, 0.2 + gap), (-0.13, 0.02, 0.24 + gap)))
    assert check(path((-0.15, 0, 0.08)), robot=robot, seen=seen).status == "safe"
    assert "self_collision" in kinds(check(path((-0.15, 0, 0.126)), robot=robot, seen=seen), "unsafe")


def test_a_carriage_runs_on_its_mast_and_still_meets_what_stands_beside_it(check):
    low, high = np.array([-0.155, -0.005, 0.0]), np.array([-0.145, 0.005, 0.9])
    urdf = with_link("mast", "base", shape("visual", high - low, (high + low) / 2))
    seen, down = observe((low, high)), path((-0.15, 0, 0.03))
    riding = Robot(urdf, srdf=srdf(("mast", "z")))
    assert [check(plan, robot=riding, seen=seen).status for plan in (UP, down)] == ["safe", "safe"]
    assert check(down, robot=Robot(urdf), seen=seen).status == "unsafe"
    beside = observe((low, high), ((-0.2, -0.06, 0), (-0.158, -0.008, 0.06)))
    assert check(down, robot=riding, seen=beside).status == "unsafe"


def test_a_link_that_may_touch_a_fixture_is_not_driven_into_it(check):
    urdf = with_link("bench", "base", shape("visual", (0.7, 0.7, 0.03), (0, 0.05, -0.015)))
    robot = Robot(urdf, srdf=srdf(("bench", "z")))
    assert check(path((-0.15, 0, -0.003)), robot=robot).status == "safe"
    assert "drives into the URDF's 'bench'" in check(path((-0.15, 0, -0.02)), robot=robot).summary


def test_a_mimic_joint_that_is_not_where_its_formula_puts_it_is_a_doubt(check):
    urdf = URDF.replace('<axis xyz="0 1 0"/>', '<axis xyz="0 1 0"/><mimic joint="x" multiplier="0"/>')
    assert check(UP, robot=Robot(urdf)).status == "safe"
    seen = replace(observe(), joints=dict(zip("xyz", (START[0], 0.05, START[2]), strict=True)))
    assert "where it mimics x" in check(UP, robot=Robot(urdf), seen=seen).summary


def test_a_verdict_lists_its_inputs_and_each_fingerprint_follows_its_own(check):
    plain = check(UP).to_dict()["inputs"]
    assert [plain[name] for name in ("srdf", "joint_limits", "planning_scene")] == ["none"] * 3
    for verdict, changed in (
        (check(UP), set()),
        (check(UP, scene_fields([shelf(2)])), {"planning_scene"}),
        (check(UP, robot=Robot(URDF, srdf=srdf(), joint_limits={"x": {}})), {"srdf", "joint_limits"}),
        (check(path((-0.15, 0, 0.5)), seed=1), {"plan", "settings"}),
        (check(UP, seen=observe(noise=0.001)), {"depth"}),
    ):
        assert {name for name, value in verdict.inputs.items() if value != plain[name]} == changed
