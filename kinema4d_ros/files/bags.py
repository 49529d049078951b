"""Recorded cells: ROS 2 bags in MCAP or SQLite, and ROS 1 bags. No ROS is needed."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from kinema4d_ros.errors import InputError, Kinema4DError
from kinema4d_ros.files.descriptions import NAMES, find_file, read_robot
from kinema4d_ros.files.text import blaming
from kinema4d_ros.robot.description import parse_srdf
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.robot.plan_layout import plan_from_mapping
from kinema4d_ros.robot.planning_scene import PlanningScene
from kinema4d_ros.robot.trajectory import Plan
from kinema4d_ros.wire.fields import fields_of, nanoseconds
from kinema4d_ros.wire.images import is_depth
from kinema4d_ros.wire.streams import ROLES, Reading, Snapshot, Streams

_PLANS = ("DisplayTrajectory", "RobotTrajectory", "JointTrajectory")
_NO_SCENE = (
    "The bag has no whole planning scene before this plan, so what is held is not known: "
    "record /display_planned_path."
)
_INTERFACES = Path(__file__).parents[1] / "ros" / "portable" / "interfaces.yaml"


@dataclass(frozen=True, eq=False)
class Moment:
    """A plan and the cell when it was recorded; or, for either, the `problem` that there is none."""

    plan: Plan | None
    snapshot: Snapshot | None
    planning: PlanningScene
    problem: str = ""


def is_bag(path: Path) -> bool:
    """A ROS 2 bag's folder or one of its files, or a ROS 1 bag."""
    return (path / "metadata.yaml").is_file() or path.suffix in (".bag", ".mcap", ".db3")


def bag_plans(path: Path) -> list[Plan]:
    """Every plan in the bag, in order."""
    with opened(path) as reader:
        topic = _plan_topic(reader, {})
        if topic is None:
            raise InputError(f"It holds no {' or '.join(_PLANS)}: record /display_planned_path.")
        return [plan_from_mapping(fields_of(message)) for _, _, message in _messages(reader, [topic])]


def bag_robot(path: Path, urdf: Path | None) -> Robot:
    """From `urdf` if given; else from the recorded description; else from a file in or beside the bag."""
    folders = [path.resolve(), path.resolve().parent]
    if urdf is None:
        with opened(path) as reader:
            texts = [
                name for name in _of_kind(reader, "String") if name.endswith(("_description", "_semantic"))
            ]
            last = {name.rpartition("_")[2]: message.data for name, _, message in _messages(reader, texts)}
            if "description" in last:
                robot = Robot(last["description"], folders)
                robot.allowed_pairs = parse_srdf(last["semantic"]) if "semantic" in last else None
                return robot
    if (file := urdf or find_file(folders, *NAMES)) is None:
        raise InputError(f"{path} holds no robot_description: give --urdf, or put robot.urdf beside it.")
    return read_robot(file, folders)


def bag_moments(
    path: Path,
    robot: Robot,
    reading: Reading,
    topics: Mapping[str, str],
    with_depth: bool = True,
    plans: bool = True,
) -> Iterator[Moment]:
    """The cell at each recorded plan; without `plans`, once, at the bag's last usable image.

    `topics` names any of the ROLES, or `plan`, for which the bag has several candidates.
    """
    with opened(path) as reader:
        chosen, roles = input_roles(reader, topics, with_depth, plans)
        streams, planning, now = Streams(chosen), PlanningScene(), 0

        def gather() -> Callable[[], Snapshot]:
            missing = "Nothing had been recorded on {} yet.".format
            if problems := streams.problems(now, reading.max_input_age, lambda role: missing(chosen[role])):
                raise InputError(" ".join(problems))
            return streams.gather(robot, now, reading)

        knows_hand = "scene" not in roles.values()
        last: Callable[[], Snapshot] | None = None
        for role, now, message in timed_messages(reader, roles):
            if role == "scene":
                planning, knows_hand = planning.updated(fields_of(message)), knows_hand or not message.is_diff
            elif role == "plan":
                moment = _moment(message, lambda: gather()(), planning)
                # A displayed plan's start state says what is held.
                is_blind = moment.plan is not None and not (knows_hand or moment.plan.start)
                yield Moment(moment.plan, None, planning, _NO_SCENE) if is_blind else moment
            else:
                streams.add(role, message, now)
                if not plans and role in ("color", "depth"):
                    with suppress(InputError):
                        last = gather()
        if not plans:
            yield _moment(None, last or (lambda: gather()()), planning)


def input_roles(
    reader: Any, topics: Mapping[str, str], with_depth: bool, plans: bool
) -> tuple[dict[str, str], dict[str, str]]:
    """The topic for each of the ROLES; and the role of every topic that matters, TF and the plan included."""
    chosen = {role: _input_topic(reader, role, topics) for role in ROLES if with_depth or role != "depth"}
    roles = {name: role for role, name in chosen.items()}
    roles |= {
        name: "tf_static" if name.endswith("static") else "tf"
        for name in _of_kind(reader, "TFMessage", "tfMessage")
    }
    roles |= dict.fromkeys(_of_kind(reader, "Clock"), "clock")
    roles |= {name: "scene" for name in _of_kind(reader, "PlanningScene") if "monitored" in name}
    if plans:
        if (topic := _plan_topic(reader, topics)) is None:
            raise InputError("It holds no plan: record /display_planned_path, or give predict --trajectory.")
        roles[topic] = "plan"
    return chosen, roles


def timed_messages(reader: Any, roles: Mapping[str, str]) -> Iterator[tuple[str, int, Any]]:
    """Each message with its role and its time (ns): the simulator's, if there is a clock."""
    clock = None
    for name, recorded, message in _messages(reader, list(roles)):
        if roles[name] == "clock":
            clock = nanoseconds(message.clock)
        else:
            yield roles[name], recorded if clock is None else clock, message


def _moment(message: Any, snapshot: Callable[[], Snapshot], planning: PlanningScene) -> Moment:
    plan = None
    try:
        plan = None if message is None else plan_from_mapping(fields_of(message))
        return Moment(plan, snapshot(), planning)
    except InputError as error:
        return Moment(plan, None, planning, str(error))


@cache
def message_types() -> Any:
    """Jazzy's types and MoveIt's, for bags that carry no definitions, and for writing."""
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    store = get_typestore(Stores.ROS2_JAZZY)
    for name, text in yaml.safe_load(_INTERFACES.read_text(encoding="utf-8")).items():
        if "/msg/" in name and name not in store.fielddefs:
            store.register(get_types_from_msg(text, name))
    return store


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """A reader. What goes wrong with it becomes one error that names the bag."""
    from rosbags.highlevel import AnyReader

    with blaming(path):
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
    if connections := [one for one in reader.connections if one.topic in topics]:
        for connection, recorded, data in reader.messages(connections):
            yield connection.topic, recorded, reader.deserialize(data, connection.msgtype)


def _of_kind(reader: Any, *kinds: str) -> list[str]:
    found = {
        one.topic for one in reader.connections if one.msgtype.rpartition("/")[2] in kinds and one.msgcount
    }
    return sorted(name for name in found if "kinema4d/" not in name)


def _plan_topic(reader: Any, given: Mapping[str, str]) -> str | None:
    if "plan" in given:
        return _one("plan", _of_kind(reader, *_PLANS), given)
    found = next(filter(None, (_of_kind(reader, kind) for kind in _PLANS)), None)
    return _one("plan", found, given) if found else None


def _input_topic(reader: Any, role: str, given: Mapping[str, str]) -> str:
    def holds_depth(topic: str) -> bool:
        with closing(_messages(reader, [topic])) as messages:  # type: ignore[type-var]
            return is_depth(next(messages)[2])

    if role in ("color", "depth"):
        found = [
            name
            for name in _of_kind(reader, "Image", "CompressedImage")
            if holds_depth(name) == (role == "depth")
        ]
    else:
        found = _of_kind(reader, "JointState" if role == "joints" else "CameraInfo")
    clues = {"joints": ["/joint_states"], "depth": ["aligned", "registered"]}.get(role, ["/color/", "/rgb/"])
    likely = [name for name in found if any(clue in name for clue in clues)] or found
    raw = [name for name in likely if "/compressed" not in name] or likely
    return _one(role, found if role in given else raw, given)


def _one(role: str, found: list[str], given: Mapping[str, str]) -> str:
    named = [name for name in found if name.lstrip("/") == given.get(role, name).lstrip("/")]
    if not found:
        raise InputError(f"It has no topic for {role}: record one.")
    if len(named) != 1:
        raise InputError(f"Choose its topic for {role} with --topic {role}=NAME, from {', '.join(found)}.")
    return named[0]
