"""Reads recorded cells from ROS 2 bags in MCAP or SQLite, and from ROS 1 bags. No ROS is needed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from kinema4d_ros.core.errors import InputError, Kinema4DError
from kinema4d_ros.core.plan import Plan
from kinema4d_ros.core.plan_layout import plan_from_mapping
from kinema4d_ros.core.planning_scene import PlanningScene
from kinema4d_ros.core.text import errors_in_file
from kinema4d_ros.formats.bag_messages import deserialize
from kinema4d_ros.formats.bag_scenes import SCENE_TYPES, RecordedScene
from kinema4d_ros.formats.descriptions import NAMES, find_file, read_robot, with_declarations
from kinema4d_ros.messages.fields import fields_of, nanoseconds
from kinema4d_ros.messages.images import is_depth
from kinema4d_ros.messages.sensor_buffer import OWN_OPTICAL, ROLES, SensorBuffer, SensorOptions, Snapshot
from kinema4d_ros.robot.model import Robot

_PLAN_TYPES = ("DisplayTrajectory", "RobotTrajectory", "JointTrajectory", "FollowJointTrajectoryActionGoal")
_NO_PLAN = "It holds no plan: record /display_planned_path, or give predict --trajectory."
_INTERFACES_PATH = Path(__file__).parents[1] / "ros" / "portable" / "interfaces.yaml"


@dataclass(frozen=True, eq=False)
class RecordedPlan:
    """Holds a plan and the cell when it was recorded. If either is missing, `problem` says why."""

    plan: Plan | None
    snapshot: Snapshot | None
    planning: PlanningScene
    problem: str = ""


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
        for topic, _, message in _messages(reader, plan_topics(reader, {})):
            if not _is_stop(message):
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
            name for name in _topics_of_type(reader, "String") if name.endswith(("_description", "_semantic"))
        ]
        last = {name.rpartition("_")[2]: message.data for name, _, message in _messages(reader, texts)}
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


def recorded_plans(
    path: Path,
    robot: Robot,
    sensor_options: SensorOptions,
    topics: Mapping[str, str],
    with_depth: bool = True,
    plans: bool = True,
    planning: PlanningScene | None = None,
) -> Iterator[RecordedPlan]:
    """Yield the cell at each recorded plan; without `plans`, once, at the bag's last usable image.

    `topics` names any of the ROLES, or `plan`, for which the bag has several candidates. `planning` is the
    planning scene at the bag's start.
    """
    with opened(path) as reader:
        chosen, roles = input_roles(reader, topics, with_depth, plan_topics(reader, topics) if plans else ())
        recorded = RecordedScene(
            robot, planning, has_scene_topic=bool(_topics_of_type(reader, "PlanningScene"))
        )
        sensors, now, count = SensorBuffer(chosen), 0, 0

        def gather() -> Callable[[], Snapshot]:
            def missing(role: str) -> str:
                return f"Nothing had been recorded on {chosen[role]} yet."

            if problems := sensors.problems(now, sensor_options.max_input_age, missing):
                raise InputError(" ".join(problems))
            return sensors.gather(robot, now, sensor_options)

        def last_usable() -> Snapshot:
            snapshot = (last or gather())()
            sensors.require_one_parent(snapshot.observation.optical_frame.removesuffix(OWN_OPTICAL), robot)
            return snapshot

        last: Callable[[], Snapshot] | None = None
        for role, now, message in timed_messages(reader, roles):
            if role == "scene":
                recorded.add(message, sensors)
            elif role != "plan":
                sensors.add(role, message, now)
                if not plans and role in ("color", "depth"):
                    with suppress(InputError):
                        last = gather()
            elif not _is_stop(message):
                count += 1
                yield _moment(message, lambda: gather()(), recorded.scene)
        if not plans:
            yield _moment(None, last_usable, recorded.scene)
        elif not count:
            raise InputError(_NO_PLAN)


def plan_topics(reader: Any, given: Mapping[str, str]) -> list[str]:
    """Return every topic with plans on it, the displayed ones first; or the one that `given` names."""
    found = [name for kind in _PLAN_TYPES for name in _topics_of_type(reader, kind)]
    if "plan" in given:
        return [_choose_topic("plan", found, given)]
    if not found:
        raise InputError(_NO_PLAN)
    return found


def plan_of(message: Any) -> Plan:
    """Return the plan in a message of any of the `plan_topics`."""
    return plan_from_mapping(fields_of(message.goal.trajectory if hasattr(message, "goal") else message))


def input_roles(
    reader: Any, topics: Mapping[str, str], with_depth: bool, plans: Sequence[str]
) -> tuple[dict[str, str], dict[str, str]]:
    """Return the topic for each of the ROLES, and the role of every topic in use, with TF and `plans`."""
    chosen = {role: _input_topic(reader, role, topics) for role in ROLES if with_depth or role != "depth"}
    roles = {name: role for role, name in chosen.items()}
    roles |= {
        name: "tf_static" if name.endswith("static") else "tf"
        for name in _topics_of_type(reader, "TFMessage", "tfMessage")
    }
    roles |= dict.fromkeys(_topics_of_type(reader, "Clock"), "clock")
    roles |= dict.fromkeys(_topics_of_type(reader, *SCENE_TYPES), "scene")
    return chosen, roles | dict.fromkeys(plans, "plan")


def timed_messages(reader: Any, roles: Mapping[str, str]) -> Iterator[tuple[str, int, Any]]:
    """Yield each message with its role and its time (ns), which is the simulator's if there is a clock."""
    clock = None
    for name, recorded, message in _messages(reader, list(roles)):
        if roles[name] == "clock":
            clock = nanoseconds(message.clock)
        else:
            yield roles[name], recorded if clock is None else clock, message


def _moment(message: Any, snapshot: Callable[[], Snapshot], planning: PlanningScene) -> RecordedPlan:
    plan = None
    try:
        plan = None if message is None else plan_of(message)
        return RecordedPlan(plan, snapshot(), planning)
    except InputError as error:
        return RecordedPlan(plan, None, planning, str(error))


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


def _messages(reader: Any, topics: list[str]) -> Iterator[tuple[str, int, Any]]:
    if connections := [candidate for candidate in reader.connections if candidate.topic in topics]:
        for connection, recorded, data in reader.messages(connections):
            yield connection.topic, recorded, deserialize(reader, data, connection.msgtype)


def _topics_of_type(reader: Any, *kinds: str) -> list[str]:
    found = {
        connection.topic
        for connection in reader.connections
        if connection.msgtype.rpartition("/")[2] in kinds and connection.msgcount
    }
    return sorted(name for name in found if "kinema4d/" not in name)


def _is_stop(message: Any) -> bool:
    """Return whether it is a JointTrajectory without points, which tells a controller to stand still."""
    return hasattr(message, "points") and not len(message.points)


def _input_topic(reader: Any, role: str, given: Mapping[str, str]) -> str:
    def holds_depth(topic: str) -> bool:
        with closing(_messages(reader, [topic])) as messages:  # type: ignore[type-var]
            return is_depth(next(messages)[2])

    if role in ("color", "depth"):
        found = [
            name
            for name in _topics_of_type(reader, "Image", "CompressedImage")
            if holds_depth(name) == (role == "depth")
        ]
    else:
        found = _topics_of_type(reader, "JointState" if role == "joints" else "CameraInfo")
    clues = {"joints": ["/joint_states"], "depth": ["aligned", "registered"]}.get(role, ["/color/", "/rgb/"])
    likely = [name for name in found if any(clue in name for clue in clues)] or found
    raw = [name for name in likely if "/compressed" not in name] or likely
    return _choose_topic(role, found if role in given else raw, given)


def _choose_topic(role: str, found: list[str], given: Mapping[str, str]) -> str:
    named = [name for name in found if name.lstrip("/") == given.get(role, name).lstrip("/")]
    if not found:
        raise InputError(f"It has no topic for {role}: record one.")
    if len(named) != 1:
        raise InputError(f"Choose its topic for {role} with --topic {role}=NAME, from {', '.join(found)}.")
    return named[0]
