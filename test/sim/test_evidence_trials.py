from functools import cache

import coal
import numpy as np
import pytest

from kinema4d_ros.geometry.transforms import apply, inverse
from kinema4d_ros.perception.depth import back_project
from kinema4d_ros.robot.spline import TrajectorySpline
from kinema4d_ros.sim.arms import load_arm
from kinema4d_ros.sim.evidence.trials import KINDS, simulate_trial
from kinema4d_ros.sim.sensor import Stage


@cache
def trial_of(kind, contact):
    """Return the kind's first validation trial with the xArm, which is the quickest to load."""
    trial = simulate_trial("validation", 0, 6 * KINDS.index(kind) + (2 if contact else 5))
    assert (trial.kind, trial.arm) == (kind, "xarm7")
    return trial


def triangles(vertices, faces):
    mesh = coal.BVHModelOBBRSS()
    mesh.beginModel(len(faces), len(vertices))
    mesh.addVertices(vertices)
    mesh.addTriangles(faces.astype(np.int64))
    mesh.endModel()
    return mesh


@cache
def outer_links():
    robot = load_arm("xarm7").robot
    links = {link: mesh for link, mesh in robot.link_meshes.items() if robot.kinematics.mount[link] > 2}
    return {link: triangles(mesh.vertices, mesh.faces) for link, mesh in links.items()}


def comes_within(trial, margin):
    """Ask coal, which the trials' truth does not use, about the triangles of the links and the props."""
    robot = load_arm(trial.arm).robot
    spline = TrajectorySpline(robot, trial.plan, robot.positions(trial.plan.start))
    props = [triangles(prop.vertices, prop.triangles[1]) for prop in trial.props]
    request, origin = coal.CollisionRequest(), coal.Transform3s()
    request.security_margin = margin
    for poses in spline.link_poses(np.linspace(0, spline.duration, 60)):
        for link, mesh in outer_links().items():
            pose = coal.Transform3s(poses[link, :3, :3], poses[link, :3, 3])
            if any(coal.collide(mesh, pose, prop, origin, request, coal.CollisionResult()) for prop in props):
                return True
    return False


def readings_on(prop, observation):
    points = back_project(observation.depth, observation.camera, observation.base_T_optical)
    low, high = prop.vertices.min(axis=0) + (0, 0, 0.03), prop.vertices.max(axis=0) + 0.01
    return ((points > low) & (points < high)).all(axis=2).sum()


@pytest.mark.parametrize("kind", dict.fromkeys(KINDS))
def test_the_true_gap_agrees_with_the_triangles(kind):
    hit, clear = trial_of(kind, contact=True), trial_of(kind, contact=False)
    assert hit.gap <= 0 and comes_within(hit, 0.001)
    assert clear.gap >= 0.03 and not comes_within(clear, 0.027)


def test_the_split_the_seed_and_the_number_determine_a_trial():
    first, again = trial_of("table", contact=True), simulate_trial("validation", 0, 2)
    depths = [trial.observations["memory"].views[0].observation.depth for trial in (first, again)]
    assert first.plan.digest == again.plan.digest and np.array_equal(*depths, equal_nan=True)
    others = simulate_trial("validation", 1, 2), simulate_trial("train", 0, 2)
    assert first.plan.digest not in [other.plan.digest for other in others]


def test_the_modes_add_views_to_the_same_image():
    trial = trial_of("table", contact=False)
    one, memory, two = trial.observations.values()
    assert all(np.array_equal(one.depth, other.depth, equal_nan=True) for other in (memory, two))
    views = [[(view.camera, view.age) for view in observation.views] for observation in (one, memory, two)]
    assert views == [[], [("main", 3), ("main", 2), ("main", 1)], [("second", 0)]]
    assert one.joints == trial.plan.start == two.views[0].observation.joints
    assert one.joints != memory.views[0].observation.joints


def test_what_the_arm_hides_is_shown_by_an_earlier_frame():
    trial = simulate_trial("validation", 0, 6 * KINDS.index("under_arm"))
    present, target = trial.observations["memory"], trial.props[0]
    earlier = max(readings_on(target, view.observation) for view in present.views)
    assert earlier > 50 and readings_on(target, present) < earlier / 4
    assert trial.target_seen == {"one_image": False, "memory": True, "two_cameras": True}
    assert not trial.shown["one_image"] and trial.hidden["memory"] < trial.hidden["one_image"] / 2


def test_what_is_put_in_is_missing_from_the_oldest_frame():
    trial = trial_of("put_in", contact=True)
    present, target = trial.observations["memory"], trial.props[0]
    assert readings_on(target, present.views[0].observation) == 0 < readings_on(target, present)


@pytest.mark.parametrize("kind", ["black", "clear"])
def test_black_and_clear_objects_give_few_readings(kind):
    trial = trial_of(kind, contact=True)
    present, target = trial.observations["one_image"], trial.props[0]
    bare = Stage(load_arm(trial.arm).robot, [target]).draw(
        np.array(list(present.joints.values())),
        target.base_T_prop[None],
        present.camera,
        present.base_T_optical,
    )
    errors = np.abs(present.depth - bare.depth)[bare.part == bare.part.max()]
    assert (errors < 0.02).mean() < 0.5 and np.isnan(errors).mean() > 0.2


def test_a_wrist_camera_looks_away_and_moves_with_the_hand():
    trial, arm = trial_of("wrist", contact=True), load_arm("xarm7")
    present = trial.observations["memory"]
    middle = apply(inverse(present.base_T_optical), trial.props[0].vertices.mean(axis=0)[None])
    assert not present.camera.pixels(middle)[2].any() and trial.target_seen["memory"]
    mounts = [
        inverse(arm.robot.link_poses(arm.robot.positions(frame.joints))[arm.tip]) @ frame.base_T_optical
        for frame in (present, *(view.observation for view in present.views))
    ]
    assert np.allclose(mounts, mounts[0]) and present.mount.link == "link_eef"
