from dataclasses import replace

import numpy as np
import pytest
from cells import box_depth, kinds
from scipy.spatial import KDTree

from kinema4d_ros import Settings, Workcell, check_plan, read_capture, read_plan
from kinema4d_ros.core.plan import Plan, Trajectory, Waypoint
from kinema4d_ros.geometry.transforms import apply, inverse, transform
from kinema4d_ros.perception.scene import perceive
from kinema4d_ros.robot.ik import solve_ik

POSES = [pytest.param(pose, marks=pytest.mark.slow if pose else pytest.mark.lengthy) for pose in range(5)]


def move(robot, start, end):
    return Plan((Trajectory(robot.joint_names, (Waypoint(0, tuple(start)), Waypoint(2, tuple(end)))),))


@pytest.mark.parametrize("pose", POSES)
def test_kuka_moves_of_one_joint_are_safe_once_other_poses_have_shown_its_tool(kuka, model, pose):
    robot, seen = kuka[0], kuka[1][pose]
    cell = Workcell(robot, model)
    for stamp, view in enumerate([*(other for other in kuka[1] if other is not seen), seen]):
        cell.observe(replace(view, stamp=100 * stamp))
    start = robot.positions(seen.joints)
    for step in np.concatenate([np.eye(7), -np.eye(7)]) * 0.1:
        verdict = cell.check(move(robot, start, start + step)).verdict
        assert verdict.status == "safe", (step, verdict.summary)
    (tool,) = [finding for finding in verdict.findings if finding.kind == "unmodelled_tool"]
    assert tool.link == "lbr_link_7"
    assert 0.05 < tool.value < 0.13


@pytest.mark.parametrize("pose", POSES)
def test_a_box_three_centimetres_from_the_kuka_hand_is_struck(kuka, model, pose):
    robot, seen = kuka[0], kuka[1][pose]
    start, hand = robot.positions(seen.joints), robot.link_names.index("lbr_link_7")
    scene, optical_T_base = perceive(robot, seen), inverse(seen.base_T_optical)
    arm = [apply(scene.base_T_link[sdf.link], sdf.surface_points) for sdf in robot.sdfs]
    arm = KDTree(
        apply(
            optical_T_base,
            np.concatenate([*arm, *(scene.points[tool.pixels] for tool in scene.in_doubt)]),
        )
    )
    flange = (optical_T_base @ scene.base_T_link[hand])[:3, 3]
    grid = np.stack(np.meshgrid(*[np.linspace(-0.025, 0.025, 9)] * 3), -1).reshape(-1, 3)
    struck = 0
    for angle in np.arange(8) * np.pi / 4:
        for toward_camera in (0, 1):
            direction = np.array([np.cos(angle), np.sin(angle), -toward_camera]) / np.hypot(1, toward_camera)
            centre = next(
                flange + direction * away
                for away in np.arange(0.05, 1, 0.002)
                if arm.query(flange + direction * away + grid)[0].min() >= 0.03
            )
            goal = (
                transform(translation=seen.base_T_optical[:3, :3] @ (centre - flange))
                @ scene.base_T_link[hand]
            )
            end = solve_ik(robot.kinematics, hand, goal, start)
            box = box_depth(centre - 0.025, centre + 0.025, seen.camera, np.eye(4))
            if end is None or np.linalg.norm(centre - flange) > 0.18 or (box < seen.depth).sum() < 100:
                continue
            rendered = replace(seen, depth=np.fmin(seen.depth, box))
            verdict = check_plan(robot, rendered, move(robot, start, end), model).verdict
            assert verdict.status != "safe", (angle, toward_camera)
            # One that all but touches the undeclared tool may be more of that tool.
            struck += "contact" in kinds(verdict, "unsafe")
    assert struck >= 3


@pytest.mark.parametrize("pose", POSES[:3])
def test_the_fattened_xarm_moves_freely_but_not_into_a_box_beside_it(data, model, pose):
    robot, seen = read_capture(data / f"xarm7_realsense/0{pose}")
    start = robot.positions(seen.joints)
    for signs in np.random.default_rng(pose).choice([-1, 1], (3, 7)):
        verdict = check_plan(robot, seen, move(robot, start, start + 0.05 * signs), model).verdict
        assert verdict.status == "safe", verdict.summary
    lift = (0.45, 0.25, 0.45)[pose]  # so that the box starts clear of the arm
    end, hand = start - lift * np.eye(7)[1], robot.link_names.index("link6")
    centre = (inverse(seen.base_T_optical) @ robot.link_poses(end)[hand])[:3, 3] - (0, 0.03, 0)
    box = box_depth(centre - 0.025, centre + 0.025, seen.camera, np.eye(4))
    blocked = replace(seen, depth=np.fmin(seen.depth, box))
    assert "contact" in kinds(check_plan(robot, blocked, move(robot, start, end), model).verdict, "unsafe")


@pytest.fixture(scope="module")
def bottles(data, model):
    robot, seen = read_capture(data / "probe_bottles")

    def run(name, **chosen):
        return check_plan(
            robot, seen, read_plan(data / f"probe_bottles/plans/{name}.yaml"), model, Settings(**chosen)
        )

    return run


@pytest.mark.parametrize(
    ("name", "default", "allowed", "contact_time"),
    [
        ("clear", "safe", "safe", None),
        ("behind_bottle", "unknown", "unknown", None),
        ("into_table", "unsafe", "unsafe", 2.54),
        ("strike_upright_bottle", "unsafe", "unsafe", 2.02),
        ("nudge_lying_bottle", "unsafe", "safe", None),
    ],
)
@pytest.mark.lengthy
def test_plans_over_the_real_table(bottles, name, default, allowed, contact_time):
    verdict = bottles(name).verdict
    assert (verdict.status, bottles(name, allow_contact=True).verdict.status) == (default, allowed)
    if contact_time:
        contact = next(finding for finding in verdict.findings if finding.kind == "contact")
        assert contact.time == pytest.approx(contact_time, abs=0.08)


@pytest.mark.lengthy
def test_the_struck_bottle_moves_in_the_images_and_the_points(bottles):
    frames = list(bottles("strike_upright_bottle").prediction.frames())
    assert (len(frames), frames[0].rgb.shape) == (49, (405, 720, 3))
    struck, untouched = np.s_[150:200, 260:290], np.s_[150:220, 520:560]
    before, after = frames[0], frames[-1]
    assert np.nanmedian(after.points[struck][..., 2] - before.points[struck][..., 2]) > 0.04
    assert np.abs(after.rgb[struck].astype(int) - before.rgb[struck]).mean() > 20
    np.testing.assert_array_equal(after.points[untouched], before.points[untouched])
    np.testing.assert_array_equal(after.rgb[untouched], before.rgb[untouched])
