"""Following MoveIt's planning scene over DDS. Both sides are nodes of this process."""

import threading
import time
import uuid
from contextlib import ExitStack

import pytest
from moveit_parts import SceneMonitor, box, scene_fields, scene_message

from kinema4d_ros import InputError

WALL, POST = (box(name, "base", (0.1, 0.1, 0.1), (0.3, 0, 0)) for name in ("wall", "post"))


class Graph:
    """Each node spins on its own thread, in a namespace that only this test uses."""

    def __init__(self, stack):
        self.stack, self.namespace, self.ends = stack, f"/scenes_{uuid.uuid4().hex[:8]}", {}

    def node(self, name, below=""):
        import rclpy
        from rclpy.executors import SingleThreadedExecutor

        node, executor = rclpy.create_node(name, namespace=self.namespace + below), SingleThreadedExecutor()
        executor.add_node(node)
        ended = threading.Event()

        def spin():
            while not ended.is_set():
                executor.spin_once(timeout_sec=0.02)

        thread = threading.Thread(target=spin)
        thread.start()
        self.ends[name] = end = self.stack.enter_context(ExitStack())
        for step in (node.destroy_node, thread.join, ended.set):
            end.callback(step)
        return node

    def follower(self, use):
        from kinema4d_ros.ros.predictor.planning_scenes import PlanningScenes

        return PlanningScenes(self.node("follower"), use)


@pytest.fixture
def graph(ros):
    import rclpy

    with ExitStack() as stack:
        rclpy.init()
        stack.callback(rclpy.shutdown)
        yield Graph(stack)


def seen(read):
    """The names of the scene's objects, or the reason why there is no scene."""
    try:
        return " ".join(sorted(body.name for body in read().world)) or "empty"
    except InputError as error:
        return f"unknown: {error}"


def soon(read, *words):
    deadline = time.monotonic() + 15
    while not all(word in (said := seen(read)) for word in words):
        assert time.monotonic() < deadline, said
        time.sleep(0.02)


def heard_by_follower(monitor):
    while not monitor.diffs.get_subscription_count():
        time.sleep(0.02)
    time.sleep(0.3)
    return monitor


def diff(*world):
    message = scene_message(scene_fields(world=world))
    message.is_diff = message.robot_state.is_diff = True
    return message


def test_the_scene_is_required_by_default_and_a_cell_without_moveit_is_told_what_to_say(graph):
    import yaml

    from kinema4d_ros.core.paths import share_file
    from kinema4d_ros.ros.predictor.parameters import declare_parameters

    shipped = yaml.safe_load(share_file("config/kinema4d.yaml").read_text())["/**/kinema4d_predictor"]
    default = declare_parameters(graph.node("bare")).values.planning_scene
    assert default == shipped["ros__parameters"]["planning_scene"] == "required"
    soon(graph.follower(default).current, "unknown", "set planning_scene to ignore")


@pytest.mark.parametrize("use", ["required", "auto"])
def test_a_moveit_under_other_names_is_a_doubt_that_names_them(graph, use):
    scenes = graph.follower(use)
    if use == "auto":
        assert seen(scenes.current) == "empty"
    SceneMonitor(graph.node("moveit_py"), topic="moveit_cpp/scene", service=None)
    soon(scenes.current, "unknown", f"{graph.namespace}/moveit_cpp/scene", "Remap")
    SceneMonitor(graph.node("move_group", below="/left"))
    soon(scenes.current, "unknown", "/left/monitored_planning_scene", "/left/get_planning_scene")


def test_the_fetch_asks_for_all_that_places_or_pads_and_its_answer_replaces_the_cache(graph):
    scenes, monitor = graph.follower("required"), SceneMonitor(graph.node("move_group"))
    heard_by_follower(monitor).set(world=[WALL])
    soon(scenes.fetch, "wall")
    # The wall is taken away and put back, and only the first of the two is published.
    monitor.diffs.publish(scene_message(scene_fields(world=[POST])))
    soon(scenes.current, "post")
    assert seen(scenes.fetch) == "wall"
    parts = monitor.requests[-1].components
    for part in (parts.TRANSFORMS, parts.LINK_PADDING_AND_SCALING, parts.OCTOMAP):
        assert parts.components & part


def test_a_fetch_that_times_out_is_a_doubt_and_not_the_cache(graph):
    node = graph.node("move_group")
    scenes, monitor = graph.follower("required"), SceneMonitor(node)
    heard_by_follower(monitor).set(world=[POST])
    soon(scenes.fetch, "post")
    frozen, thawed = threading.Event(), threading.Event()
    graph.stack.callback(thawed.set)
    node.executor.create_task(lambda: (frozen.set(), thawed.wait()))
    assert frozen.wait(15)
    assert "get_planning_scene did not answer" in seen(scenes.fetch)
    thawed.set()
    soon(scenes.fetch, "post")


def test_a_topic_alone_serves_from_its_whole_scene_on_and_a_restart_begins_afresh(graph):
    scenes = graph.follower("required")
    monitor = heard_by_follower(SceneMonitor(graph.node("first"), service=None))
    monitor.diffs.publish(diff(POST))
    soon(scenes.current, "unknown", "no whole scene")
    monitor.set(world=[POST])
    monitor.diffs.publish(diff(WALL))
    soon(scenes.current, "post wall")
    graph.ends["first"].close()
    time.sleep(0.5)
    assert seen(scenes.current) == "post wall"
    heard_by_follower(SceneMonitor(graph.node("second"), service=None)).diffs.publish(diff())
    soon(scenes.current, "unknown", "no whole scene")


def test_a_lost_diff_is_a_doubt(graph):
    from kinema4d_ros.ros.predictor.planning_scenes import PlanningScenes

    node = graph.node("follower")
    scenes = PlanningScenes(node, "required")
    monitor = heard_by_follower(SceneMonitor(graph.node("moveit_py"), service=None))
    monitor.set(world=[POST])
    soon(scenes.current, "post")
    frozen, thawed = threading.Event(), threading.Event()
    graph.stack.callback(thawed.set)
    node.executor.create_task(lambda: (frozen.set(), thawed.wait()))
    assert frozen.wait(15)
    for message in (diff(WALL), *[diff()] * 150):
        monitor.diffs.publish(message)
    thawed.set()
    soon(scenes.current, "unknown")


@pytest.mark.parametrize("service", ["get_planning_scene", None])
def test_two_moveits_behind_one_name_are_a_doubt(graph, service):
    scenes = graph.follower("required")
    heard_by_follower(SceneMonitor(graph.node("move_group"))).set()
    soon(scenes.current, "empty")
    SceneMonitor(graph.node("moveit_py"), service=service)
    soon(scenes.current, "More than one MoveIt")
    graph.ends["moveit_py"].close()
    soon(scenes.current, "empty")


def eventually(read, wanted):
    deadline = time.monotonic() + 15
    while True:
        try:
            found = read()
        except InputError as error:
            found = str(error)
        if found == wanted:
            return
        assert time.monotonic() < deadline, found
        time.sleep(0.02)


@pytest.mark.parametrize("topic", ["attached_collision_object", "planning_scene"])
def test_a_weight_that_moveit_drops_is_heard_on_its_way_there(graph, topic):
    scenes, monitor = graph.follower("required"), SceneMonitor(graph.node("move_group"))
    heard_by_follower(monitor).set(attached=[POST])
    message = scene_message(scene_fields(attached=[POST]))
    (attached,) = message.robot_state.attached_collision_objects
    attached.weight = 4.0
    sent = message if topic == "planning_scene" else attached
    publisher = graph.node("picker").create_publisher(type(sent), topic, 1)
    eventually(lambda: publisher.publish(sent) or [body.weight for body in scenes.fetch().attached], [4.0])


def test_joint_limits_come_from_the_node_behind_the_scene_monitor_and_are_awaited(graph):
    from rclpy.parameter import Parameter

    move_group, prefix = graph.node("move_group"), "robot_description_planning.joint_limits."
    wanted = {"x": {"has_velocity_limits": True, "max_velocity": 0.1}, "z": {"max_position": 0.3}}
    for joint, entry in wanted.items():
        for key, value in entry.items():
            move_group.declare_parameter(f"{prefix}{joint}.{key}", value)
    move_group.declare_parameter(f"{prefix}y.max_position", Parameter.Type.DOUBLE)  # and left unset
    frozen, thawed = threading.Event(), threading.Event()
    move_group.executor.create_task(lambda: (frozen.set(), thawed.wait()))
    assert frozen.wait(15)
    scenes = graph.follower("required")
    SceneMonitor(graph.node("move_group_private_94227"))
    graph.stack.callback(thawed.set)
    soon(scenes.current, "empty")
    with pytest.raises(InputError, match="joint limits cannot be had"):
        scenes.joint_limits()
    thawed.set()
    eventually(scenes.joint_limits, wanted)
