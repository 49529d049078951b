"""Reads the robot and the plans in ROS 2 bags in MCAP or SQLite, and from ROS 1 bags. No ROS is needed."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from kinema4d_ros.core.errors import InputError, Kinema4DError
from kinema4d_ros.core.plan import Plan
from kinema4d_ros.core.plan_layout import plan_from_mapping
from kinema4d_ros.core.text import errors_in_file
from kinema4d_ros.formats.bag_messages import messages_on, topics_of_type
from kinema4d_ros.formats.bag_topics import choose_topic
from kinema4d_ros.formats.descriptions import NAMES, find_file, read_robot, with_declarations
from kinema4d_ros.messages.fields import fields_of
from kinema4d_ros.robot.model import Robot

_PLAN_TYPES = ("DisplayTrajectory", "RobotTrajectory", "JointTrajectory", "FollowJointTrajectoryActionGoal")
NO_PLAN = "It holds no plan: record /display_planned_path, or give predict --trajectory."
_INTERFACES_PATH = Path(__file__).parents[1] / "ros" / "portable" / "interfaces.yaml"


def is_bag(path: Path) -> bool:
    """Return whether the path is a ROS 2 bag's folder or one of its files, or a ROS 1 bag."""
    return (path / "metadata.yaml").is_file() or path.suffix in (".bag", ".mcap", ".db3")


def bag_plans(path: Path) -> list[Plan]:
    """Return every plan in the bag, in order.

    One that is displayed and then sent to a controller counts once.
    """
    with opened(path) as reader:
        plans: list[Plan] = []
        last_topic = ""
        for topic, _, message in messages_on(reader, plan_topics(reader, {})):
            if not is_stop(message):
                plan = plan_of(message)
                if not plans or topic == last_topic or plan.digest != plans[-1].digest:
                    plans.append(plan)
                last_topic = topic
        return plans


def bag_robot(path: Path, urdf: Path | None) -> Robot:
    """Load the robot from `urdf`, or else the recorded description, or else a file in or beside the bag.

    An SRDF in a file comes before a recorded one.
    """
    folders = [path.resolve(), path.resolve().parent]
    with opened(path) as reader:
        texts = [
            name for name in topics_of_type(reader, "String") if name.endswith(("_description", "_semantic"))
        ]
        last = {name.rpartition("_")[2]: message.data for name, _, message in messages_on(reader, texts)}
    if urdf is None and "description" in last:
        with errors_in_file(path):
            robot = Robot(last["description"], folders)
        robot = with_declarations(robot, folders)
    elif file := urdf or find_file(folders, *NAMES):
        robot = read_robot(file, folders)
    else:
        raise InputError(f"{path} holds no robot_description: give --urdf, or put robot.urdf beside it.")
    if "semantic" in last and not robot.srdf:
        with errors_in_file(path):
            robot = robot.declaring(last["semantic"], robot.joint_limits)
    return robot


def plan_topics(reader: Any, given: Mapping[str, str]) -> list[str]:
    """Return every topic with plans on it, the displayed ones first; or the one that `given` names."""
    found = [name for kind in _PLAN_TYPES for name in topics_of_type(reader, kind)]
    if "plan" in given:
        return [choose_topic("plan", found, given["plan"])]
    if not found:
        raise InputError(NO_PLAN)
    return found


def plan_of(message: Any) -> Plan:
    """Return the plan in a message of any of the `plan_topics`."""
    return plan_from_mapping(fields_of(message.goal.trajectory if hasattr(message, "goal") else message))


def is_stop(message: Any) -> bool:
    """Return whether it is a JointTrajectory without points, which tells a controller to stand still."""
    return hasattr(message, "points") and not len(message.points)


@cache
def message_types() -> Any:
    """Return a type store of Jazzy's and MoveIt's types, for writing and for bags without definitions."""
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    store = get_typestore(Stores.ROS2_JAZZY)
    for name, text in yaml.safe_load(_INTERFACES_PATH.read_text(encoding="utf-8")).items():
        if "/msg/" in name and name not in store.fielddefs:
            store.register(get_types_from_msg(text, name))
    return store


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """Yield a reader of the bag. What goes wrong with it becomes one error that names the bag."""
    from rosbags.highlevel import AnyReader

    with errors_in_file(path):
        try:
            with AnyReader([path], default_typestore=message_types()) as reader:
                yield reader
        except Kinema4DError:
            raise
        except Exception as error:  # each storage has errors of its own
            raise InputError(
                f"It cannot be read as a bag ({error}): check the path, or reindex it."
            ) from error
