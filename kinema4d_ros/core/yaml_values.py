"""Converts between plain values and YAML in one pass. Reading stops at the first limit that is passed.

PyYAML's own loader and dumper first build a tree of the whole document, at hundreds of bytes a value,
which takes minutes and gigabytes. Here PyYAML still parses and emits, and says what a scalar means.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import Any

import yaml

from kinema4d_ros.core import bounds

_TAG = "tag:yaml.org,2002:"
_COLLECTIONS = (dict, list, tuple)
_MERGE = object()  # the key `<<`
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(\.[0-9]+(?:e[-+]?[0-9]+)?)?")
_LONGEST_NUMBER = 1000  # characters; PyYAML takes quadratic time over some longer ones
# The lists that hold a motion, wherever a message nests them, and what to say of one that is too long.
_MOTIONS = {"points": "The plan has {} points or more", "poses": "The tool path has {} poses or more"}


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Also reads 1e-3 as a number, as JSON and YAML 1.2 do."""


_Loader.add_implicit_resolver(
    f"{_TAG}float", re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+0123456789.")
)


def load_documents(content: bytes) -> Iterator[Any]:
    """Yield each document as `yaml.safe_load_all` would, but refuse a key that comes twice.

    Raises:
        InputError: The text passes one of the limits in `bounds`.
        yaml.YAMLError, ValueError, TypeError: The text is malformed.
    """
    return _Builder(content).documents()


def dump_document(value: Any) -> str:
    """Return the value as YAML. A list or mapping that holds only scalars goes on one line."""
    events = chain(
        (yaml.StreamStartEvent(), yaml.DocumentStartEvent()),
        _events(value, yaml.representer.SafeRepresenter()),
        (yaml.DocumentEndEvent(), yaml.StreamEndEvent()),
    )
    return yaml.emit(events, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper), width=200)


def _events(value: Any, representer: Any) -> Iterator[yaml.Event]:
    if not isinstance(value, _COLLECTIONS):
        node = representer.represent_data(value)
        may_be_plain = node.tag == _SCALARS.resolve(yaml.ScalarNode, node.value, (True, False))
        yield yaml.ScalarEvent(None, node.tag, (may_be_plain, isinstance(value, str)), node.value)
        return
    is_mapping = isinstance(value, dict)
    items = list(chain.from_iterable(value.items())) if isinstance(value, dict) else value
    is_flat = not any(isinstance(item, _COLLECTIONS) for item in items)
    start = yaml.MappingStartEvent if is_mapping else yaml.SequenceStartEvent
    yield start(None, None, implicit=True, flow_style=is_flat)
    for item in items:
        yield from _events(item, representer)
    yield yaml.MappingEndEvent() if is_mapping else yaml.SequenceEndEvent()


class _Builder:
    """Turns the parser's events into values, and counts them."""

    def __init__(self, content: bytes) -> None:
        self._next_event = _Loader(content).get_event
        self._anchors: dict[str, tuple[Any, int]] = {}  # each one's value, and how many values that holds
        self._values = self._repeats = self._waypoints = 0
        # Each of these comes before a value. Where they alone are too many, parse only far enough to tell
        # a plan of too many points, which has a better message.
        self._separators = sum(map(content.count, (b",", b"- ", b": ")))
        is_too_large = self._separators > bounds.YAML_VALUES
        self._most_values = bounds.YAML_VALUES // 10 if is_too_large else bounds.YAML_VALUES

    def documents(self) -> Iterator[Any]:
        while not isinstance(event := self._next_event(), yaml.StreamEndEvent):
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors, self._waypoints = {}, 0
                yield self._value(self._next_event(), 1)

    def _value(self, event: Any, depth: int, key: Any = None) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._alias(event)
        before = self._values + self._repeats
        self._values += 1
        if self._values > self._most_values:
            count = max(self._values, self._separators)
            bounds.require_at_most(count, bounds.YAML_VALUES, "It holds {} values or more", "split it")
        if kind is yaml.ScalarEvent:
            value = _scalar(event)
        else:
            bounds.require_at_most(depth, bounds.YAML_DEPTH, "It nests {} deep or more", "flatten it")
            if event.tag not in (None, "!", f"{_TAG}map", f"{_TAG}seq"):
                raise ValueError(f"the tag '{event.tag}' on line {_line(event)} is not known: remove it.")
            value = self._mapping(depth) if kind is yaml.MappingStartEvent else self._sequence(depth, key)
        if event.anchor is not None:
            self._anchors[event.anchor] = value, self._values + self._repeats - before
            bounds.require_at_most(
                len(self._anchors), bounds.YAML_REPEATS, "It has {} anchors or more", "remove those not used"
            )
        return value

    def _alias(self, event: yaml.AliasEvent) -> Any:
        if event.anchor not in self._anchors:
            raise ValueError(
                f"aliases must come after their anchor's value, and *{event.anchor} on line "
                f"{_line(event)} does not."
            )
        value, size = self._anchors[event.anchor]
        self._repeats += size
        bounds.require_at_most(
            self._repeats, bounds.YAML_REPEATS, "Its aliases repeat {} values or more", "write the values out"
        )
        return value

    def _sequence(self, depth: int, key: Any) -> list[Any]:
        items, motion = [], _MOTIONS.get(key)
        while type(event := self._next_event()) is not yaml.SequenceEndEvent:
            if motion:
                self._waypoints += 1
                bounds.require_at_most(
                    self._waypoints, bounds.PLAN_POINTS, motion, "split it, or resample it"
                )
            items.append(self._value(event, depth + 1))
        return items

    def _mapping(self, depth: int) -> dict[Any, Any]:
        fields: dict[Any, Any] = {}
        while type(event := self._next_event()) is not yaml.MappingEndEvent:
            key = self._value(event, depth + 1)
            if key in fields or (key == "<<" and _MERGE in fields):
                raise ValueError(f"'{key}' is given twice, again on line {_line(event)}: keep one.")
            if key == "<<" and isinstance(event, yaml.ScalarEvent) and not event.style:
                key = _MERGE
            fields[key] = self._value(self._next_event(), depth + 1, key)
        if _MERGE not in fields:
            return fields
        inherited, merged = fields.pop(_MERGE), {}
        for other in reversed(inherited) if isinstance(inherited, list) else [inherited]:
            if not isinstance(other, dict):
                raise ValueError(f"`<<` before line {_line(event)} takes only mappings.")
            merged.update(other)
        return merged | fields


def _line(event: Any) -> int:
    return event.start_mark.line + 1


def _scalar(event: Any) -> Any:
    text, is_plain = event.value, event.implicit[0]
    if not is_plain and event.tag is None:
        return text
    if len(text) > _LONGEST_NUMBER:
        return _constructed.__wrapped__(text, event.tag) if event.tag == f"{_TAG}binary" else text
    # Nearly all of a large file is plain numbers, for which PyYAML's general way is slow.
    if is_plain and (number := _PLAIN_NUMBER.fullmatch(text)):
        return float(text) if number[1] else int(text)
    return _constructed(text, None if is_plain else event.tag)


@lru_cache(maxsize=1024)  # keys repeat, and then share one string
def _constructed(text: str, tag: str | None) -> Any:
    tag = tag or _SCALARS.resolve(yaml.ScalarNode, text, (True, False))
    if tag == f"{_TAG}merge":
        return text
    construct = _Loader.yaml_constructors.get(tag)
    if construct is None or tag.removeprefix(_TAG) in ("map", "seq", "set", "omap", "pairs"):
        raise ValueError(f"the tag '{tag}' of '{text}' is not known: remove it.")
    try:
        return construct(_SCALARS, yaml.ScalarNode(tag, text))
    except (LookupError, AttributeError) as error:
        raise ValueError(f"'{text}' is no {tag.removeprefix(_TAG)}: remove its tag.") from error


_SCALARS = _Loader(b"")
