"""A program that follows the user docs of the released main keeps working."""

import inspect
import json
import re

import pytest
import typer
import yaml

import kinema4d_ros
from kinema4d_ros.cli.main import app
from kinema4d_ros.core.paths import share_file


@pytest.fixture(scope="module")
def surface(data):
    entries = [entry.split() for entry in json.loads((data / "released_fc97d84/surface.json").read_text())]
    assert {kind for kind, *_ in entries} == {"cli", "python", "parameter"}
    return lambda wanted: [rest for kind, *rest in entries if kind == wanted]


def test_every_flag_is_still_taken(surface):
    root = typer.main.get_command(app)
    for *names, flag in surface("cli"):
        command = root
        for name in names:
            command = command.commands[name]
        if flag == "--ros-args":
            assert command.context_settings["ignore_unknown_options"]
        elif flag != "--help":
            assert any(flag in parameter.opts for parameter in command.params), (names, flag)


def test_every_python_name_still_takes_its_arguments(surface, ros):
    for (entry,) in surface("python"):
        name, _, argument = entry.removesuffix(")").partition("(")
        assert name in kinema4d_ros.__all__
        assert not argument or argument in inspect.signature(getattr(kinema4d_ros, name)).parameters, entry
    for name, order in (
        ("check_plan", ["robot", "observation", "plan", "model", "settings"]),
        ("effective_inertia", ["dynamics", "positions"]),
        ("velocity_reversal", ["dynamics", "positions", "velocities"]),
    ):
        assert list(inspect.signature(getattr(kinema4d_ros, name)).parameters)[: len(order)] == order


def test_every_parameter_is_still_declared_and_shipped(surface, ros):
    import rclpy

    from kinema4d_ros.ros.demo.sim_node import SimNode
    from kinema4d_ros.ros.gate.node import GateNode
    from kinema4d_ros.ros.predictor.parameters import declare_parameters

    shipped = yaml.safe_load(share_file("config/kinema4d.yaml").read_text())
    rclpy.init(args=["--ros-args", "-r", "__ns:=/surface", "-r", "/tf:=tf", "-r", "/tf_static:=tf_static"])
    try:
        declare_parameters(predictor := rclpy.create_node("kinema4d_predictor"))
        nodes = {f"/**/{node.get_name()}": node for node in (predictor, GateNode(), SimNode())}
        for node, name in surface("parameter"):
            assert nodes[node].has_parameter(name) and name in shipped[node]["ros__parameters"], name
        for node in nodes.values():
            node.destroy_node()
    finally:
        rclpy.shutdown()


def test_the_released_python_example_runs(data):
    from kinema4d_ros import Settings, check_plan, load_model, read_capture, read_plan, read_planning_scene

    capture = data / "released_fc97d84/capture"
    robot, observation = read_capture(capture)
    result = check_plan(
        robot,
        observation,
        read_plan(capture / "plan.yaml"),
        load_model(),
        Settings(allow_contact=True),
        planning_scene=read_planning_scene(capture),
    )
    assert (result.verdict.status, bool(result.verdict)) == ("unsafe", False)
    assert re.match("panda_hand .* something fixed", result.verdict.summary)
    assert (result.verdict.findings[0].kind, result.verdict.findings[0].blocking) == ("contact", True)
    frame = next(result.prediction.frames())
    assert (frame.time, frame.rgb.shape, frame.points.shape) == (0, (72, 96, 3), (72, 96, 3))
