"""Accumulates a bag's messages into a planning scene."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.planning_scene import PlanningScene
from kinema4d_ros.messages.fields import fields_of
from kinema4d_ros.messages.sensor_buffer import SensorBuffer
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.robot.placing import pose_of

SCENE_TYPES = ("PlanningScene", "PlanningSceneWorld", "CollisionObject", "AttachedCollisionObject")
"""Topics of these types change MoveIt's scene, or report it."""

_ONLY_DIFFS = (
    "The bag has only diffs of the planning scene before this plan, so its objects and what is held are "
    "not known: give the whole scene with --planning-scene."
)
_REMOVE_ALL = {"id": "", "operation": 1}


class RecordedScene:
    """Keeps the planning `scene` up to date with a bag's messages.

    It starts as the `given` one. Without that, if the bag `has_scene_topic`, it is marked as incomplete until
    a whole one comes.
    """

    def __init__(self, robot: Robot, given: PlanningScene | None, has_scene_topic: bool) -> None:
        self._robot, self._given = robot, given
        self.scene = given or PlanningScene(problems=(_ONLY_DIFFS,) if has_scene_topic else ())

    def add(self, message: Any, sensors: SensorBuffer) -> None:
        """Apply a message of one of the SCENE_TYPES, with the joints and TF that `sensors` has so far."""
        try:
            fields = _as_scene(fields_of(message))
            transforms = [*fields.get("fixed_frame_transforms", ()), *self._tf_frames(fields, sensors)]
            self.scene = self.scene.updated(
                fields | {"fixed_frame_transforms": transforms}, sensors.positions()
            )
            if self._given and not fields["is_diff"]:
                self.scene = _overlaid(self.scene, self._given)
        except InputError as error:
            self.scene = self.scene.with_problem(str(error))

    def _tf_frames(self, fields: Mapping[str, Any], sensors: SensorBuffer) -> list[dict[str, Any]]:
        """Return the TF frames in which objects are given, since MoveIt's monitor knows those too."""
        robot, transforms = self._robot, []
        attached = [
            item["object"] for item in fields.get("robot_state", {}).get("attached_collision_objects", ())
        ]
        objects = [*attached, *fields.get("world", {}).get("collision_objects", ())]
        for frame in {item["header"]["frame_id"].lstrip("/") for item in objects} - {"", *robot.link_names}:
            # A frame that nothing places is refused by name when a plan is checked.
            with suppress(LookupError, InputError):
                pose = pose_of(sensors.place(frame, robot, robot.positions(sensors.positions()), 0))
                transforms.append(
                    {
                        "header": {"frame_id": frame},
                        "child_frame_id": robot.base_frame,
                        "transform": pose.to_mapping(),
                    }
                )
        return transforms


def _as_scene(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the PlanningScene message that has the effect of a message of any of the SCENE_TYPES."""
    if "is_diff" in fields:
        return fields
    if "link_name" in fields:
        return {"is_diff": True, "robot_state": {"is_diff": True, "attached_collision_objects": [fields]}}
    if "collision_objects" in fields:
        objects = [_REMOVE_ALL | {"header": {"frame_id": ""}}, *fields["collision_objects"]]
        return {"is_diff": True, "world": fields | {"collision_objects": objects}}
    return {"is_diff": True, "world": {"collision_objects": [fields]}}


def _overlaid(recorded: PlanningScene, given: PlanningScene) -> PlanningScene:
    """Return a whole recorded scene, with what the given one has besides."""
    names = {item.name for item in (*recorded.world, *recorded.attached)}
    return replace(
        recorded,
        world=(*recorded.world, *(item for item in given.world if item.name not in names)),
        attached=(*recorded.attached, *(item for item in given.attached if item.name not in names)),
        padding={**recorded.padding, **given.padding},
        scale={**recorded.scale, **given.scale},
        problems=given.problems,
        octomap=recorded.octomap or given.octomap,
    )
