"""A bag that is recorded from the simulated cell, over DDS, becomes episodes."""

import time

import numpy as np
import pytest
from rosbags.rosbag2 import Writer

from kinema4d_ros.formats.bags import message_types
from kinema4d_ros.formats.episodes import episode_paths, read_episode
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.sim.demo_cell import demo_plans, demo_urdf


def record(bag, plans, log):
    """Each plan is announced and then executed; one more is only announced."""
    import rclpy
    from control_msgs.action import FollowJointTrajectory
    from rclpy.action import ActionClient
    from tf2_msgs.msg import TFMessage
    from trajectory_msgs.msg import JointTrajectory

    from kinema4d_ros.ros import topics
    from kinema4d_ros.ros.conversion.messages import LATCHED, trajectory_message
    from kinema4d_ros.ros.processes import node_process

    def wait(done):
        deadline = time.monotonic() + 120
        while not done():
            assert cell.poll() is None and time.monotonic() < deadline, log.read_text()
            rclpy.spin_once(node, timeout_sec=0.02)

    def pause(seconds):
        until = time.monotonic() + seconds
        wait(lambda: time.monotonic() > until)

    def keep(name, kind, quality):
        written = f"{kind.__module__.split('.')[0]}/msg/{kind.__name__}"
        connection = writer.add_connection(node.resolve_topic_name(name), written, typestore=message_types())

        def on_message(data):
            heard.add(name)
            writer.write(connection, node.get_clock().now().nanoseconds, data)

        node.create_subscription(kind, name, on_message, quality, raw=True)

    rclpy.init()
    node, heard = rclpy.create_node("recorder", namespace="/recorded"), set()
    try:
        with node_process("sim", ["-r", "__ns:=/recorded"], log) as cell, Writer(bag, version=9) as writer:
            for topic in (topics.JOINTS, topics.COLOR, topics.DEPTH, topics.CAMERA_INFO):
                keep(topic.name, topic.kind, 100)
            keep(topics.DESCRIPTION.name, topics.DESCRIPTION.kind, LATCHED)
            keep("/tf_static", TFMessage, LATCHED)
            keep("plan", JointTrajectory, 5)
            announcer = node.create_publisher(JointTrajectory, "plan", 5)
            controller = ActionClient(node, FollowJointTrajectory, topics.CONTROLLER_ACTION)
            wait(lambda: len(heard) == 6 and controller.server_is_ready())
            for plan in plans:
                announcer.publish(message := trajectory_message(plan.trajectories[0]))
                pause(0.7)
                sent = controller.send_goal_async(FollowJointTrajectory.Goal(trajectory=message))
                wait(sent.done)
                wait(sent.result().get_result_async().done)
                pause(1.2)
            announcer.publish(trajectory_message(plans[0].trajectories[0]))
            pause(0.3)
    finally:
        node.destroy_node()
        rclpy.shutdown()


@pytest.mark.slow
def test_a_recording_is_cut_at_each_executed_plan_and_then_exports_trains_and_evaluates(
    ros, tiny, tmp_path, command
):
    plans = list(demo_plans(Robot(demo_urdf())).values())
    record(tmp_path / "bag", plans, tmp_path / "sim.log")
    status, said = command("dataset", "import", tmp_path / "bag", "--out", episodes := tmp_path / "episodes")
    assert status == 0 and said.count("not executed") == 1, said
    clear, knock = map(read_episode, episode_paths(episodes))
    assert [one.plan.digest for one in (clear, knock)] == [plan.digest for plan in plans]
    assert clear.object_motion.shape[1] == 3 and np.abs(clear.object_motion - np.eye(4)).max() < 0.02
    assert sorted(knock.object_motion[-1, :, 2, 2] < 0.3) == [False, False, True]

    for arguments in (
        (
            "dataset",
            "export",
            episodes,
            "--format",
            "robo4d",
            "--size",
            "9x240x240",
            "--out",
            tmp_path / "robo4d",
        ),
        (
            "train",
            tmp_path / "robo4d",
            "--model",
            tiny / "b",
            "--steps",
            1,
            "--batch",
            1,
            "--out",
            tmp_path / "model",
        ),
        (
            "evaluate",
            episodes,
            "--model",
            tmp_path / "model",
            "--base",
            tiny / "base",
            "--steps",
            1,
            "--frames",
            2,
        ),
    ):
        status, said = command(*arguments, "--workers", 1)
        assert status == 0 and "Skipped" not in said, said
    assert '"psnr"' in said
