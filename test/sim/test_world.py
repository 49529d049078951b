import numpy as np
import pytest
from cells import probe

from kinema4d_ros.geometry.transforms import apply
from kinema4d_ros.sim.arms import load_arm
from kinema4d_ros.sim.episodes import Recipe, simulate_episode
from kinema4d_ros.sim.props import Prop, block, slab
from kinema4d_ros.sim.world import World


def test_mujoco_poses_the_arm_as_pinocchio_does():
    arm = load_arm("panda")
    world = World(arm.robot, [], arm.home)
    world.advance(arm.home + 0.005)
    for link, pose in enumerate(arm.robot.link_poses(arm.home + 0.005)):
        np.testing.assert_allclose(world.data.body(f"link{link}").xpos, pose[:3, 3], atol=1e-5)


@pytest.mark.parametrize(("height", "topples"), [(0.01, False), (0.15, True)])
def test_a_slow_push_slides_or_topples_as_statics_says(height, topples):
    """A box 0.06 wide with friction 0.3 tips when it is pushed above 0.03 / 0.3 = 0.1."""
    box = Prop(block("box", 0.06, 0.06, 0.2), friction=0.3).placed(0, 0, 0)
    world = World(probe(), [box, slab((-1, -1, -0.1), (1, 1, 0), (0, 0, 0))], np.array([-0.06, 0, height]))
    for x in np.linspace(-0.06, 0.06, 100):
        world.advance(np.array([x, 0, height]))
    pose = world.prop_poses()[0]
    assert (pose[2, 2] < 0.5) == topples
    assert topples or pose[0, 3] == pytest.approx(0.1, abs=0.005)


def test_an_episode_follows_from_its_number_and_splits_differ():
    one, again, other = (
        simulate_episode(Recipe(split, 0, ("probe",), 160), 4) for split in ("train", "train", "test")
    )
    np.testing.assert_array_equal(one.depth, again.depth)
    np.testing.assert_array_equal(one.object_motion, again.object_motion)
    assert one.plan.digest != other.plan.digest


def test_true_clearance_is_the_gap_between_boxes():
    box = Prop(block("box", 0.06, 0.06, 0.2)).placed(0, 0, 0)
    world = World(probe(), [box, slab((-1, -1, -0.1), (1, 1, 0), (0, 0, 0))], np.array([-0.2, 0, 0.03]))
    path = np.linspace((-0.2, 0.057, 0.03), (0.2, 0.057, 0.03), 50)
    assert world.clearance(path, 0.05) == pytest.approx((0.017, 0.03), abs=1e-4)


def test_a_link_at_the_base_is_measured_against_a_wall_but_not_against_its_table():
    robot, grey, forward = load_arm("ur5").robot, (0, 0, 0), np.array([0, -0.8, 0, 0, 0, 0])
    poses, mount = robot.link_poses(forward), robot.kinematics.mount
    rear = min(
        apply(poses[link], mesh.vertices)[:, 0].min()
        for link, mesh in robot.link_meshes.items()
        if mount[link]
    )
    table, wall = slab((-1, -1, -0.1), (1, 1, 0), grey), slab((-1, -1, 0), (rear - 0.01, 1, 1), grey)
    gaps = [World(robot, [prop], forward).clearance(forward[None], 0.05)[1] for prop in (table, wall)]
    assert gaps == pytest.approx([0.05, 0.01], abs=0.002)
