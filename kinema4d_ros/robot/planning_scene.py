"""What MoveIt knows beside the robot: objects in the world and in the hand, and what may touch what.

It is read from nested mappings laid out like `moveit_msgs/PlanningScene`, from a file or from the wire.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

from kinema4d_ros.errors import InputError

_ADD, _REMOVE, _APPEND, _MOVE = range(4)
_GEOMETRY = ("pose", "primitives", "primitive_poses", "meshes", "mesh_poses", "planes", "plane_poses")


@dataclass(frozen=True)
class Body:
    """A collision object. `geometry` is the JSON of its pose in `frame`, and of its shapes.

    A held one moves with `link`, and may touch its `touch_links`.
    """

    name: str
    frame: str = ""
    geometry: str = "{}"
    link: str = ""
    touch_links: tuple[str, ...] = ()

    @property
    def has_shapes(self) -> bool:
        """A message may name an object and leave its shapes out."""
        return any(f'"{key}"' in self.geometry for key in ("primitives", "meshes", "planes"))


@dataclass(frozen=True)
class PlanningScene:
    """`allowed` and `forbidden` are the matrix's pairs, and `defaults` its rule for names outside it.

    `placement` is the planning frame and the JSON of the robot's base in it, where a virtual joint
    parts them.
    """

    world: tuple[Body, ...] = ()
    held: tuple[Body, ...] = ()
    allowed: frozenset[frozenset[str]] | None = None
    forbidden: frozenset[frozenset[str]] = frozenset()
    defaults: frozenset[tuple[str, bool]] = frozenset()
    placement: tuple[str, str] | None = None

    def allows(self, one: str, other: str) -> bool:
        """Whether MoveIt lets the two links or objects touch."""
        pair = frozenset((one, other))
        if pair in (self.allowed or ()) or pair in self.forbidden:
            return pair not in self.forbidden
        rules = [allowed for name, allowed in self.defaults if name in pair]
        return bool(rules) and all(rules)

    def also_holding(self, bodies: tuple[Body, ...]) -> "PlanningScene":
        """With the objects that a plan says are held. The scene keeps its own shape for a bare name."""
        known = {body.name for body in self.held}
        added = [body for body in bodies if body.name not in known or body.has_shapes]
        names = {body.name for body in added}
        held, world = ([body for body in old if body.name not in names] for old in (self.held, self.world))
        return replace(self, held=(*held, *added), world=tuple(world))

    def updated(self, message: Mapping[str, Any]) -> "PlanningScene":
        """The scene after a whole PlanningScene message, or a diff."""
        try:
            scene = self if message.get("is_diff") else PlanningScene()
            scene = _with_state(scene, message.get("robot_state") or {})
            world = scene.world
            for item in (message.get("world") or {}).get("collision_objects") or ():
                world = _changed(world, _body(item), _operation(item))
            return _with_matrix(replace(scene, world=world), message.get("allowed_collision_matrix") or {})
        except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
            raise InputError(f"The planning scene is not laid out like its message ({error!r}).") from error

    def to_mapping(self) -> dict[str, Any]:
        """A whole message that gives this scene."""
        names = sorted({name for pair in (self.allowed or set()) | self.forbidden for name in pair})
        state: dict[str, Any] = {"attached_collision_objects": attached_fields(self.held)}
        if self.placement:
            frame, pose = self.placement
            state["multi_dof_joint_state"] = {"header": {"frame_id": frame}, "transforms": [json.loads(pose)]}
        return {
            "robot_state": state,
            "world": {"collision_objects": [_fields(body) for body in self.world]},
            "allowed_collision_matrix": {
                "entry_names": names,
                "entry_values": [{"enabled": [self.allows(a, b) for b in names]} for a in names],
                "default_entry_names": [name for name, _ in sorted(self.defaults)],
                "default_entry_values": [allowed for _, allowed in sorted(self.defaults)],
            },
        }


def held_bodies(attached: Iterable[Mapping[str, Any]], before: tuple[Body, ...] = ()) -> tuple[Body, ...]:
    """What is held after a list of `moveit_msgs/AttachedCollisionObject`."""
    for item in attached:
        link, touch_links = str(item.get("link_name", "")), tuple(map(str, item.get("touch_links") or ()))
        body = replace(_body(item["object"]), link=link, touch_links=touch_links)
        before = _changed(before, body, _operation(item["object"]))
    return before


def attached_fields(held: Iterable[Body]) -> list[dict[str, Any]]:
    """The inverse of `held_bodies`."""
    return [{"link_name": b.link, "object": _fields(b), "touch_links": list(b.touch_links)} for b in held]


def _fields(body: Body) -> dict[str, Any]:
    # Appending makes a new object too, and keeps the parts that share a name.
    named = {"id": body.name, "header": {"frame_id": body.frame}, "operation": _APPEND}
    return named | json.loads(body.geometry)


def _body(item: Mapping[str, Any]) -> Body:
    geometry = json.dumps({key: item[key] for key in _GEOMETRY if item.get(key)})
    frame = str((item.get("header") or {}).get("frame_id", "")).lstrip("/")
    return Body(str(item["id"]), frame, geometry)


def _operation(item: Mapping[str, Any]) -> int:
    """A `byte` field is bytes on the wire, and a one-character string as `ros2 topic echo` prints it."""
    value = item.get("operation", _ADD)
    return ord(value) if isinstance(value, bytes | str) else int(value)


def _changed(bodies: tuple[Body, ...], body: Body, operation: int) -> tuple[Body, ...]:
    if operation == _MOVE:
        pose = {"pose": json.loads(body.geometry).get("pose")}
        return tuple(
            replace(old, frame=body.frame, geometry=json.dumps(json.loads(old.geometry) | pose))
            if old.name == body.name
            else old
            for old in bodies
        )
    if operation == _REMOVE and not body.name:
        return tuple(old for old in bodies if body.link and old.link != body.link)
    kept = [old for old in bodies if old.name != body.name or operation == _APPEND]
    return tuple(sorted(kept + [body] * (operation != _REMOVE), key=lambda item: item.name))


def _with_state(scene: PlanningScene, state: Mapping[str, Any]) -> PlanningScene:
    is_whole = not state.get("is_diff") and (state.get("joint_state") or {}).get("name")
    held = held_bodies(state.get("attached_collision_objects") or (), () if is_whole else scene.held)
    # A diff does not say that an object which became attached has left the world.
    world = tuple(body for body in scene.world if all(body.name != other.name for other in held))
    virtual, placement = state.get("multi_dof_joint_state") or {}, scene.placement
    if len(virtual.get("transforms") or ()) == 1:
        placement = virtual["header"]["frame_id"].lstrip("/"), json.dumps(virtual["transforms"][0])
    return replace(scene, world=world, held=held, placement=placement)


def _with_matrix(scene: PlanningScene, matrix: Mapping[str, Any]) -> PlanningScene:
    """A diff that leaves the matrix alone carries an empty one."""
    names, rows = matrix.get("entry_names") or (), matrix.get("entry_values") or ()
    rules = zip(
        matrix.get("default_entry_names") or (), matrix.get("default_entry_values") or (), strict=True
    )
    if not (defaults := frozenset(rules)) and not names:
        return scene
    pairs = {
        frozenset((names[a], names[b])): rows[a]["enabled"][b] for a, b in combinations(range(len(names)), 2)
    }
    allowed = frozenset(pair for pair, enabled in pairs.items() if enabled)
    return replace(scene, allowed=allowed, forbidden=frozenset(pairs) - allowed, defaults=defaults)
