"""One thing that a check found."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

DOUBTS = frozenset(
    {
        "unobserved",
        "bad_input",
        "untrusted_prediction",
        "hidden_outcome",
        "changed",
        "deadline",
        "provisional",
    }
)
"""The kinds that mean that the plan could not be checked, or not yet."""


@dataclass(frozen=True)
class Finding:
    """`time` is seconds from the plan's start, and `position` is metres in `frame`.

    `probability` is the share of the model's samples, or 1 for what was measured. `object` numbers
    the loose object concerned, within one verdict.
    """

    kind: str
    blocking: bool
    message: str
    link: str | None = None
    joint: str | None = None
    object: int | None = None
    time: float | None = None
    position: tuple[float, ...] | None = None
    frame: str | None = None
    value: float | None = None
    limit: float | None = None
    probability: float | None = None

    @property
    def status(self) -> str:
        """The verdict that this finding alone would give."""
        return "unsafe" if self.blocking else "unknown" if self.kind in DOUBTS else "safe"

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> "Finding":
        """The inverse of `to_dict`. Fields of a later release are passed over. Raises ValueError."""
        for name, kind in (("kind", str), ("blocking", bool), ("message", str)):
            if not isinstance(fields.get(name), kind):
                raise ValueError(f"a finding has no valid {name}")
        known = {name: value for name, value in fields.items() if name in cls.__dataclass_fields__}
        if "position" in known:
            known["position"] = tuple(known["position"])
        return cls(**known)

    def to_dict(self) -> dict[str, Any]:
        """The fields that apply, for JSON."""
        fields = {name: value for name, value in asdict(self).items() if value is not None}
        return {name: round(v, 4) if isinstance(v, float) else v for name, v in fields.items()}


def place(point: Iterable[float]) -> tuple[float, ...]:
    """A position as plain numbers, to a tenth of a millimetre."""
    return tuple(round(float(value), 4) for value in point)
