"""`kinema4d predict`."""

from pathlib import Path
from typing import Annotated

import typer

from kinema4d_ros.cli.common import Model, Seed
from kinema4d_ros.cli.video import showing_stages, with_video_options
from kinema4d_ros.errors import InputError
from kinema4d_ros.models.options import VideoOptions
from kinema4d_ros.settings import Settings

_EXIT_STATUS = {"safe": 0, "unsafe": 1, "unknown": 3}


def _forget_verdict(out: Path) -> Path:
    """Runs before the other arguments are checked, so that no failure leaves an old `safe` behind."""
    if out.is_dir():
        (out / "verdict.json").unlink(missing_ok=True)
    return out


def _numbers(text: str, option: str) -> tuple[float, ...] | None:
    try:
        return tuple(float(word) for word in text.replace(",", " ").split()) or None
    except ValueError as error:
        raise InputError(f"{option} takes numbers parted by commas, not '{text}'.") from error


@with_video_options()
def predict(
    capture: Annotated[Path, typer.Argument(help="Folder with images, joints, calibration and URDF.")],
    trajectory: Annotated[Path, typer.Option(help="The plan: YAML or JSON, as `ros2 topic echo` prints.")],
    out: Annotated[
        Path, typer.Option(help="Folder for the results.", callback=_forget_verdict, is_eager=True)
    ],
    options: VideoOptions,
    model: Model = "compact",
    allow_contact: Annotated[
        bool, typer.Option("--allow-contact", help="Pushing a loose object does not block.")
    ] = False,
    seed: Seed = 0,
    contact_margin: Annotated[
        float, typer.Option(help="Nearer than this (m) is contact.")
    ] = Settings.contact_margin,
    workspace: Annotated[
        str, typer.Option(help="Where unseen space matters: x,y,z low, x,y,z high (m).")
    ] = "",
    up: Annotated[str, typer.Option(help="x,y,z against gravity, in the base frame.")] = "",
    refine: Annotated[
        bool,
        typer.Option("--refine", help="Ask the compact model first, and --model only about allowed contact."),
    ] = False,
    no_depth: Annotated[
        bool, typer.Option("--no-depth", help="Predict from colour alone; it is never safe.")
    ] = False,
) -> None:
    """Check a plan against a capture, without ROS. Exits 0 safe, 1 unsafe, 2 bad input, 3 unknown."""
    from kinema4d_ros.files.captures import read_capture
    from kinema4d_ros.files.plans import read_plan
    from kinema4d_ros.files.results import save_result
    from kinema4d_ros.lookahead import Result, check_plan
    from kinema4d_ros.models.loading import checkpoint_of, is_compact, load_model
    from kinema4d_ros.refinement import needs_refining, refined

    box, upward = _numbers(workspace, "--workspace"), _numbers(up, "--up")
    settings = Settings(allow_contact, seed, contact_margin, workspace=box, up=upward)
    plan = read_plan(trajectory)
    robot, observation = read_capture(capture, with_depth=not no_depth)
    out.mkdir(parents=True, exist_ok=True)
    later = checkpoint_of(model) if refine and not is_compact(model) else None
    first = load_model("compact" if later else model, options=options)
    with showing_stages() as report:
        result = check_plan(robot, observation, plan, first, settings, on_stage=report)
    if later and needs_refining(result.verdict):
        typer.echo(f"So far {result.verdict.status}; asking {model} about the contact.", err=True)
        slow = load_model(model, options=options)
        with showing_stages() as report:
            second = check_plan(robot, observation, plan, slow, settings, on_stage=report)
        result = Result(refined(result.verdict, second.verdict), second.prediction)
    save_result(out, result.verdict, result.prediction)
    print(result.verdict.status.upper())
    for finding in result.verdict.findings:
        print(f"  {finding.kind}{' (blocks)' if finding.blocking else ''}: {finding.message}")
    print(f"Report: {out / 'report.html'}")
    raise typer.Exit(_EXIT_STATUS[result.verdict.status])
