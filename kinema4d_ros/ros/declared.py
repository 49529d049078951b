"""Declares parameters with their descriptions, and validates them when they are set."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, Generic, TypeVar

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from kinema4d_ros.core.errors import InputError

Values = TypeVar("Values")
Table = Mapping[str, tuple[Any, str]]
"""A table gives each name's default and description. A list has its items' type in the default's place."""


class Declared(Generic[Values]):
    """Keeps in `values` the last valid parameters, as `build` made them. `build` raises InputError."""

    def __init__(
        self,
        node: Node,
        table: Table,
        read_at_start: Collection[str],
        build: Callable[[dict[str, Any]], Values],
    ) -> None:
        self._table, self._build, self._raw = table, build, {}
        for name, (default, text) in table.items():
            # Dynamic typing lets people write 1 for 1.0; `_typed` checks the types instead.
            descriptor = ParameterDescriptor(
                description=text, dynamic_typing=True, read_only=name in read_at_start
            )
            self._raw[name] = node.declare_parameter(
                name, None if isinstance(default, type) else default, descriptor
            ).value
        self.values = self._validated(self._raw)
        node.add_on_set_parameters_callback(self._on_set)

    def _on_set(self, changes: list[Parameter]) -> SetParametersResult:
        raw = self._raw | {change.name: change.value for change in changes if change.name in self._table}
        try:
            self.values, self._raw = self._validated(raw), raw
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _validated(self, raw: Mapping[str, Any]) -> Values:
        return self._build(
            {name: _typed(name, raw[name], default) for name, (default, _) in self._table.items()}
        )


def require_positive(values: Mapping[str, Any], *names: str) -> None:
    """Refuse any of these that is not above zero."""
    for name in names:
        if not 0 < values[name] < 1e9:
            raise InputError(f"The parameter {name} must be above zero, and finite.")


def require_one_of(values: Mapping[str, Any], name: str, *choices: str) -> None:
    """Refuse a word that is none of the choices."""
    if values[name] not in choices:
        raise InputError(f"The parameter {name} must be {' or '.join(choices)}, not '{values[name]}'.")


def _typed(name: str, value: Any, default: Any) -> Any:
    if isinstance(default, type):
        try:
            if value and isinstance(value, str):
                raise TypeError
            return tuple(_typed(name, item, default()) for item in value or () if item != "")
        except (TypeError, InputError) as error:
            kind = "names" if default is str else "numbers"
            raise InputError(f"The parameter {name} must be a list of {kind}, not {value!r}.") from error
    if type(value) is type(default) or (type(default), type(value)) == (float, int):
        return type(default)(value)
    raise InputError(f"The parameter {name} must be of type {type(default).__name__}, not {value!r}.")
