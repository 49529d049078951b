"""Refuses YAML that is past a limit or ambiguous, in one pass over the parser's events.

PyYAML builds a tree at hundreds of bytes a value, so a file far past a limit would take minutes and
gigabytes. It also keeps the last of two equal keys, and reads 010 as eight, without a word.
"""

import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from kinema4d_ros.core import bounds
from kinema4d_ros.core.errors import InputError

_OCTAL = re.compile(r"[-+]?0+[1-7][0-7]+")
_MAX_NUMBER_CHARACTERS = 1000  # PyYAML takes quadratic time over some longer ones
# The lists that hold a motion, wherever a message nests them, and what to say of one that is too long.
_MOTIONS = {"points": "The plan has {} points or more", "poses": "The tool path has {} poses or more"}


@dataclass
class _Collection:
    """Holds an open mapping or list: its `anchor`, the `key` that it is under, and the count at its start."""

    is_mapping: bool
    anchor: str | None
    key: str | None
    values_before: int
    items: int = 0
    keys: set[str | None] = field(default_factory=set)
    last_key: str | None = None


def guard_yaml(content: bytes) -> None:
    """Raise InputError at the first limit or ambiguity, and yaml.YAMLError at a fault in the syntax."""
    stack: list[_Collection] = []
    anchored_sizes: dict[str, int] = {}
    values = repeats = waypoints = 0
    for event in yaml.parse(content, yaml.CSafeLoader):
        if isinstance(event, yaml.DocumentStartEvent):
            waypoints = 0
        elif isinstance(event, yaml.CollectionEndEvent):
            if (closed := stack.pop()).anchor:
                anchored_sizes[closed.anchor] = values + repeats - closed.values_before
        elif isinstance(event, yaml.NodeEvent):
            key = _enter(stack[-1], event) if stack else None
            if stack and not stack[-1].is_mapping and stack[-1].key in _MOTIONS:
                waypoints += 1
                what = _MOTIONS[stack[-1].key]
                bounds.require_at_most(waypoints, bounds.PLAN_POINTS, what, "split it, or resample it")
            if isinstance(event, yaml.ScalarEvent):
                _require_unambiguous(event)
            elif isinstance(event, yaml.AliasEvent):
                if any(event.anchor == opened.anchor for opened in stack):
                    raise InputError(
                        f"Line {_line(event)} has an alias inside its own anchor: write aliases out."
                    )
                repeats += anchored_sizes.get(str(event.anchor), 1)
                what = "Its aliases repeat {} values or more"
                bounds.require_at_most(repeats, bounds.YAML_REPEATS, what, "write the values out")
            else:
                is_mapping = isinstance(event, yaml.MappingStartEvent)
                stack.append(_Collection(is_mapping, event.anchor, key, values + repeats))
                bounds.require_at_most(
                    len(stack), bounds.YAML_DEPTH, "It nests {} deep or more", "flatten it"
                )
            if (values := values + 1) > bounds.YAML_VALUES:
                bounds.require_at_most(values, bounds.YAML_VALUES, "It holds {} values or more", "split it")


def _enter(parent: _Collection, event: Any) -> str | None:
    """Count the event as its parent's next item. Returns the key that it is the value of, if it is one."""
    parent.items += 1
    if not parent.is_mapping:
        return None
    if parent.items % 2 == 0:
        return parent.last_key
    parent.last_key = getattr(event, "value", None)
    if parent.last_key in parent.keys:
        raise InputError(f"'{parent.last_key}' is given twice, again on line {_line(event)}: keep one.")
    parent.keys.add(parent.last_key)
    return None


def _require_unambiguous(event: Any) -> None:
    text = event.value
    if event.style:
        return
    if text[:1].isdigit() and len(text) > _MAX_NUMBER_CHARACTERS:
        raise InputError(
            f"Line {_line(event)} has a number of {len(text):,} characters: shorten or quote it."
        )
    if _OCTAL.fullmatch(text):
        raise InputError(
            f"{text} on line {_line(event)} is {int(text, 8)} to some readers and {int(text)} to others: "
            "write it without the leading zero, or quote it if it is a name."
        )


def _line(event: Any) -> int:
    return event.start_mark.line + 1
