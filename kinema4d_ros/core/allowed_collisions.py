"""Implements MoveIt's allowed-collision matrix (ACM), which says which links and objects may touch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

Pairs = frozenset[frozenset[str]]


@dataclass(frozen=True)
class AllowedCollisions:
    """Holds the matrix. A pair's entry, in `allowed` or `forbidden`, wins over its names' `defaults`."""

    allowed: Pairs = frozenset()
    forbidden: Pairs = frozenset()
    defaults: frozenset[tuple[str, bool]] = frozenset()

    @classmethod
    def from_mapping(cls, matrix: Mapping[str, Any]) -> "AllowedCollisions":
        """Read the fields of a `moveit_msgs/AllowedCollisionMatrix`."""
        names, rows = matrix.get("entry_names") or (), matrix.get("entry_values") or ()
        rules = zip(
            matrix.get("default_entry_names") or (), matrix.get("default_entry_values") or (), strict=True
        )
        entries = {
            frozenset((str(names[a]), str(names[b]))): _flag(rows[a]["enabled"][b])
            for a, b in combinations(range(len(names)), 2)
        }
        allowed = frozenset(pair for pair, enabled in entries.items() if enabled)
        defaults = frozenset((str(name), _flag(enabled)) for name, enabled in rules)
        return cls(allowed, frozenset(entries) - allowed, defaults)

    def rule(self, one: str, other: str) -> bool | None:
        """Return whether the two may touch, or None if the matrix has no entry or default for them."""
        pair = frozenset((one, other))
        if pair in self.allowed or pair in self.forbidden:
            return pair in self.allowed
        rules = [enabled for name, enabled in self.defaults if name in pair]
        return all(rules) if rules else None

    def without(self, names: set[str]) -> "AllowedCollisions":
        """Return the matrix without the entries of these names, as after MoveIt has removed those objects."""
        return replace(
            self,
            allowed=frozenset(pair for pair in self.allowed if not pair & names),
            forbidden=frozenset(pair for pair in self.forbidden if not pair & names),
        )

    def to_mapping(self) -> dict[str, Any]:
        """Return the fields of a `moveit_msgs/AllowedCollisionMatrix`, as `from_mapping` reads them."""
        names = sorted({name for pair in self.allowed | self.forbidden for name in pair})
        return {
            "entry_names": names,
            "entry_values": [{"enabled": [bool(self.rule(a, b)) for b in names]} for a in names],
            "default_entry_names": [name for name, _ in sorted(self.defaults)],
            "default_entry_values": [enabled for _, enabled in sorted(self.defaults)],
        }


def _flag(value: Any) -> bool:
    # The text "false" would otherwise allow a contact.
    if value not in (True, False):
        raise ValueError(f"the matrix holds {value!r}, where true or false is needed")
    return bool(value)
