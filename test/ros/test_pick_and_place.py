"""The simulated cell, the predictor and the gate are processes; this one plays MoveIt."""

import time
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
from moveit_parts import GateUser, SceneMonitor, box
from ros_cell import DEFAULTS, stop_cleanly
from scipy.spatial.transform import Rotation

from kinema4d_ros.core.plan import Plan, Trajectory, Waypoint
from kinema4d_ros.geometry.transforms import inverse, transform
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.sim.arms import Arm
from kinema4d_ros.sim.demo_cell import HOME, OPTICAL_FRAME, demo_urdf
from kinema4d_ros.sim.strokes import DOWN, stroke_plan

SIDES, FINGERS = (0.06, 0.09, 0.05), ("panda_leftfinger", "panda_rightfinger")
PICK, PLACE, UP = np.array([0.66, -0.2, 0.035]), np.array([0.48, -0.3, 0.035]), np.array([0, 0, 0.15])
BOX_TURN = Rotation.from_euler("z", 0.5).as_matrix()
GRASP = Rotation.from_euler("z", 0.5 - np.pi / 2).as_matrix() @ DOWN


@pytest.mark.slow
def test_a_pick_and_place_passes_the_gate_and_swinging_the_box_into_the_bottle_does_not(ros, tmp_path):
    import rclpy
    from diagnostic_msgs.msg import DiagnosticArray
    from sensor_msgs.msg import Image, JointState

    from kinema4d_ros.messages.images import color_of, depth_of
    from kinema4d_ros.ros.processes import node_process
    from kinema4d_ros.ros.topics import COLOR, DEPTH, GRIPPER_ACTION
    from kinema4d_ros.sim.sensor import pinhole

    robot, heard = Robot(demo_urdf()), {}
    arm = Arm("panda", robot, robot.link_names.index("panda_hand_tcp"), HOME)

    def wait(done, seconds=180):
        deadline = time.monotonic() + seconds
        while not done():
            logs = "".join(log.read_text() for log in tmp_path.iterdir())
            assert time.monotonic() < deadline and "Traceback" not in logs, logs
            rclpy.spin_once(node, timeout_sec=0.05)

    def fresh(topic, kind):
        heard.pop(topic, None)
        subscription = node.create_subscription(
            kind, topic, lambda message: heard.update({topic: message}), 1
        )
        wait(lambda: topic in heard)
        node.destroy_subscription(subscription)
        return heard[topic]

    def positions():
        state = fresh("joint_states", JointState)
        return robot.positions(dict(zip(state.name, state.position, strict=True)))

    def start_predictor():
        process = start("predictor")
        health = []
        subscription = node.create_subscription(DiagnosticArray, "/diagnostics", health.append, 10)
        wait(lambda: any(status.message == "ready" for one in health for status in one.status))
        node.destroy_subscription(subscription)
        return process

    def stroke(*corners):
        now = positions()
        here = robot.link_poses(now)[arm.tip, :3, 3]
        (part,) = stroke_plan(arm, now, [here, *corners], GRASP, [0.15] * len(corners)).trajectories
        points = [Waypoint(point.time, point.positions[:7], point.velocities[:7]) for point in part.points]
        return Plan((Trajectory(robot.joint_names[:7], tuple(points)),))

    def move(*corners):
        assert gate.run(stroke(*corners)) == ("succeeded", "")

    def grip(opening):
        plan = Plan((Trajectory(robot.joint_names[7:], (Waypoint(0.8, (opening,)),)),))
        assert gripper.run(plan)[0] == "succeeded"

    def seen_box():
        """The middle of the red box's top, by the camera."""
        color, depth = color_of(fresh(COLOR.name, Image)).astype(int), depth_of(fresh(DEPTH.name, Image))
        red = (color[..., 0] > 2.5 * color[..., 1]) & (depth > 0)
        pose = robot.link_poses(HOME)[robot.link_names.index(OPTICAL_FRAME)]
        points = (pinhole(640, 62).rays * depth[..., None])[red] @ pose[:3, :3].T + pose[:3, 3]
        return points[np.abs(points[:, 2] - np.percentile(points[:, 2], 90)) < 0.005].mean(axis=0)

    def on_table(place):
        pose = transform(BOX_TURN, (*place[:2], 0.025))
        monitor.set(world=[box("box", "world", SIDES, pose)], allowed=[(finger, "box") for finger in FINGERS])
        return pose

    with ExitStack() as stack:

        def start(name, *arguments):
            namespace = [word.replace("/cell", "/picking") for word in DEFAULTS[:2]]
            return stack.enter_context(node_process(name, [*namespace, *arguments], tmp_path / name))

        sim = start("sim", "-p", "camera_rate:=4.0")
        start("gate", "-p", "check_timeout:=20.0")
        rclpy.init()
        stack.callback(rclpy.shutdown)
        node = rclpy.create_node("moveit", namespace="/picking")
        stack.callback(node.destroy_node)
        monitor = SceneMonitor(node)
        base_T_box = on_table(PICK)
        predictor = start_predictor()
        gate, gripper = GateUser(node, wait), GateUser(node, wait, GRIPPER_ACTION)

        grip(0.04)
        above = stroke(PICK + 2 * UP).trajectories[0].points[-1]
        assert gate.run(Plan((Trajectory(robot.joint_names[:7], (replace(above, time=2.0),)),))) == (
            "succeeded",
            "",
        )
        move(PICK)
        grip(0.0)
        hand = robot.link_poses(positions())[robot.link_names.index("panda_hand")]
        monitor.set(
            attached=[box("box", "panda_hand", SIDES, inverse(hand) @ base_T_box)], touch_links=FINGERS
        )
        move(PICK + UP * 1.38)
        assert seen_box()[2] > 0.22

        # The fingertips would clear the bottle's top; the box that hangs from them would not.
        for restart in (False, True):
            if restart:
                predictor.kill()
                predictor = start_predictor()
            before = positions()
            status, reason = gate.run(stroke(np.array([0.47, 0.07, 0.242])))
            assert (status, "unsafe: held box touches loose object" in reason) == ("aborted", True), reason
            assert np.array_equal(positions(), before)

        move(PLACE + UP, PLACE + UP * 0.5)
        move(PLACE)
        grip(0.04)
        on_table(PLACE)
        move(PLACE + UP * 1.5)
        assert np.abs(seen_box() - (*PLACE[:2], 0.05)).max() < 0.012

        gate.feedback.clear()
        goal = gate.send(stroke(PLACE + UP * 3))
        wait(lambda: gate.feedback)
        sim.kill()
        status, reason = gate.end(goal)
        assert (status, "The controller /picking/arm_controller" in reason) == ("aborted", True), reason
        stop_cleanly(predictor, tmp_path / "predictor")
