"""Implements `kinema4d doctor`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kinema4d_ros.cli.common import CameraAxes, Model, OpticalFrame, Topics, Urdf, bag_options
from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.paths import share_file

if TYPE_CHECKING:
    from kinema4d_ros.report.diagnosis import Line


def doctor(
    captures: Annotated[
        list[str] | None,
        typer.Argument(help="Captures or bags. Without one it listens to ROS; --ros-args may follow."),
    ] = None,
    refine: Annotated[
        bool, typer.Option("--refine", help="Fit the camera's pose to the robot in depth.")
    ] = False,
    save: Annotated[
        Path | None, typer.Option(help="Write what was seen as a capture, in a new or empty folder.")
    ] = None,
    overlay: Annotated[Path, typer.Option(help="The PNG of the robot drawn over the image.")] = Path(
        "kinema4d_doctor.png"
    ),
    camera: Annotated[str, typer.Option(help="Listen to the topics of realsense, zed, zed4 or gazebo.")] = "",
    seconds: Annotated[float, typer.Option(min=0.5, help="How long to listen.")] = 3.0,
    model: Model = "compact",
    urdf: Urdf = None,
    topic: Topics = None,
    optical_frame: OpticalFrame = "",
    camera_axes: CameraAxes = "optical",
) -> None:
    """Say what is wrong with a set-up, live or recorded. Exits 0 if nothing is, and 1 otherwise."""
    from kinema4d_ros.formats.captures import copy_meshes, write_capture
    from kinema4d_ros.formats.cases import read_view
    from kinema4d_ros.formats.descriptions import read_robot
    from kinema4d_ros.formats.outputs import adding_to, require_empty
    from kinema4d_ros.formats.pictures import claim_picture
    from kinema4d_ros.models.status import gpu_status, model_status, tensorrt_status
    from kinema4d_ros.report import diagnosis
    from kinema4d_ros.report.diagnosis import Line

    words = [*(captures or ()), "--ros-args"]
    sources = words[: words.index("--ros-args")]
    options = bag_options(urdf, topic, optical_frame, camera_axes)
    if unknown := [word for word in sources if word.startswith("-")]:
        raise InputError(f"There is no option {unknown[0]}: see `kinema4d doctor --help`.")
    if save:
        if len(sources) > 1:
            raise InputError("--save writes one capture: give one source, or none for the live cell.")
        require_empty(save)
    claim_picture(overlay, "doctor")
    failed, views = False, [read_view(Path(source), options) for source in sources]
    if not sources:
        from kinema4d_ros.ros.portable.build import ensure_ros

        ensure_ros()
        from kinema4d_ros.ros.doctor import listen

        topics, arguments = _camera_preset(camera)
        robot = read_robot(urdf) if urdf else None
        report = listen(
            [*arguments, *words[:-1]], topics | dict(options.topics), options.sensor_options, seconds, robot
        )
        failed, views = _print_lines(report.lines), [report.view] if report.view else []
    for source, (robot, observation, _) in zip(sources or ["the live cell"], views, strict=False):
        print(f"In {source}:")
        failed |= _print_lines(diagnosis.examine(robot, observation))
    if views:
        robot, observations = views[0][0], [view[1] for view in views]
        if any(view[0].link_names != robot.link_names for view in views):
            raise InputError("The captures show different robots: give those of one cell.")
        if save:
            with adding_to(save) as scratch:
                write_capture(scratch, *views[0])
                copy_meshes(robot, scratch)
            print(f"Capture: {save}")
        if refine:
            observations, lines = diagnosis.refine(robot, observations)
            failed |= _print_lines(lines)
        diagnosis.save_overlay(overlay, robot, observations)
        print(f"Overlay{', with the fitted pose' if refine else ''}: {overlay}")
    for subject, (good, text) in (
        ("model", model_status(model)),
        ("gpu", gpu_status()),
        ("tensorrt", tensorrt_status()),
    ):
        level_if_bad = "FAIL" if subject == "model" else "note"
        failed |= _print_lines([Line("ok" if good else level_if_bad, subject, text)])
    raise typer.Exit(int(failed))


def _camera_preset(name: str) -> tuple[dict[str, str], list[str]]:
    """Return the topics of a camera's driver, by role, and the ROS arguments that go with it."""
    from kinema4d_ros.core.text import read_documents

    presets = read_documents(share_file("config/cameras.yaml"))[0]
    if name and name not in presets:
        raise InputError(f"--camera takes {', '.join(presets)}, not '{name}'.")
    preset = presets.get(name, {})
    topics = {key.removesuffix("_topic"): value for key, value in preset.items() if key.endswith("_topic")}
    return topics, ["--ros-args", "-p", "use_sim_time:=true", "--"] if "use_sim_time" in preset else []


def _print_lines(lines: Iterable["Line"]) -> bool:
    """Print the lines, and return whether one is a failure."""
    failed = False
    for level, subject, text in lines:
        print(f"  {level:5}{subject:13}{text}" if level else f"{subject}:\n{text}")
        failed |= level == "FAIL"
    return failed
