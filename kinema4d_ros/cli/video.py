"""Adds the options of the Kinema4D model to the commands that take them."""

import functools
import inspect
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Annotated, Any

import typer
from rich.console import Console

from kinema4d_ros.models.options import VIDEO_HELP, VideoOptions

Checkpoint = Annotated[
    str, typer.Option(help="`kinema4d`, `kinema4d-rgb`, or a checkpoint's folder or hub name.")
]


def with_video_options(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command a flag for each of these VideoOptions (or for all), gathered into its `options`."""
    option_fields = [field for field in fields(VideoOptions) if field.name in (names or VIDEO_HELP)]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def gathered(**given: Any) -> None:
            logging.getLogger("kinema4d_ros").addHandler(_HANDLER)
            logging.getLogger("kinema4d_ros").setLevel(logging.INFO)
            command(
                options=VideoOptions(**{field.name: given.pop(field.name) for field in option_fields}),
                **given,
            )

        parameters = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]
        for field in option_fields:
            flag = "--" + field.name.replace("_", "-")
            option = typer.Option(flag, help=VIDEO_HELP[field.name], rich_help_panel="Kinema4D model")
            kind = Annotated[field.type, option]  # type: ignore[name-defined]
            parameters.append(
                inspect.Parameter(
                    field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=kind
                )
            )
        gathered.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return gathered

    return decorate


@contextmanager
def showing_stages() -> Iterator[Callable[[str], None]]:
    """Yield a function that shows a stage's name on a terminal."""
    with Console(stderr=True).status("") as status:
        yield status.update


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        typer.echo(record.getMessage(), err=True)


_HANDLER = _ToStandardError()
