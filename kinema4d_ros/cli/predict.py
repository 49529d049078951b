"""`kinema4d predict`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kinema4d_ros.cli.common import Model, Seed
from kinema4d_ros.cli.video import showing_stages, with_video_options
from kinema4d_ros.errors import InputError
from kinema4d_ros.models.options import VideoOptions
from kinema4d_ros.settings import Settings

if TYPE_CHECKING:
    from kinema4d_ros.files.check_log import Check
    from kinema4d_ros.robot.model import Robot
    from kinema4d_ros.robot.planning_scene import PlanningScene
    from kinema4d_ros.robot.trajectory import Plan
    from kinema4d_ros.scene.observation import Observation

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
    context: typer.Context,
    capture: Annotated[Path, typer.Argument(help="Folder with images, joints, calibration and URDF.")],
    out: Annotated[
        Path, typer.Option(help="Folder for the results.", callback=_forget_verdict, is_eager=True)
    ],
    options: VideoOptions,
    trajectory: Annotated[
        Path | None,
        typer.Option(help="The plan or tool path, as `ros2 topic echo` prints it; else the capture's own."),
    ] = None,
    model: Model = "compact",
    allow_contact: Annotated[
        bool, typer.Option("--allow-contact", help="Pushing a loose object does not block.")
    ] = False,
    contact_link: Annotated[
        list[str] | None, typer.Option(help="A link that may touch loose objects; may be repeated.")
    ] = None,
    contact_region: Annotated[
        list[str] | None, typer.Option(help="A box, as for --workspace, in which anything may be touched.")
    ] = None,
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
    from kinema4d_ros.files.captures import read_capture, read_planning_scene
    from kinema4d_ros.files.check_log import read_check
    from kinema4d_ros.files.plans import read_motion

    chosen: dict[str, tuple[str, Any]] = {
        "allow_contact": ("allow_contact", allow_contact),
        "seed": ("seed", seed),
        "contact_margin": ("contact_margin", contact_margin),
        "workspace": ("workspace", _numbers(workspace, "--workspace")),
        "up": ("up", _numbers(up, "--up")),
        "contact_link": ("contact_links", tuple(contact_link or ())),
        "contact_region": (
            "contact_regions",
            _numbers(",".join(contact_region or ()), "--contact-region") or (),
        ),
    }
    given = {
        name
        for name in context.params
        if getattr(context.get_parameter_source(name), "name", "") != "DEFAULT"
    }
    flags = dict(setting for option, setting in chosen.items() if option in given)
    Settings(**flags)
    if trajectory is None and not (capture / "plan.yaml").exists():
        raise InputError(f"There is no plan.yaml in {capture}: give the plan with --trajectory.")
    robot, observation = read_capture(capture, with_depth=not no_depth)
    plan = read_motion(trajectory or capture / "plan.yaml", robot, observation)
    # A logged check is replayed as it was made, but for the options that are given.
    check = read_check(capture, plan)
    check = replace(check, settings=replace(check.settings, **flags))
    if "model" in given or refine:
        check = replace(check, model=model, refine=refine)
    raise typer.Exit(
        _EXIT_STATUS[_judge(robot, observation, plan, read_planning_scene(capture), check, options, out)]
    )


def _judge(
    robot: "Robot",
    observation: "Observation",
    plan: "Plan",
    planning: "PlanningScene",
    check: "Check",
    options: VideoOptions,
    out: Path,
) -> str:
    """Walk the road, save and print the result, and return its status."""
    from kinema4d_ros.files.plans import write_plan
    from kinema4d_ros.files.results import save_result
    from kinema4d_ros.lookahead import foresee, measure
    from kinema4d_ros.models.loading import checkpoint_of, is_compact, load_model
    from kinema4d_ros.refinement import needs_refining, refined

    out.mkdir(parents=True, exist_ok=True)
    later = checkpoint_of(check.model) if check.refine and not is_compact(check.model) else None
    first = load_model("compact" if later else check.model, check.samples, options)
    with showing_stages() as report:
        measured = measure(robot, observation, plan, check.settings, planning, check.current_joints, report)
        result = foresee(measured, first, report)
    verdict = result.verdict
    if later and needs_refining(verdict):
        typer.echo(f"So far {verdict.status}; asking {check.model} about the contact.", err=True)
        slow = load_model(check.model, options=options)
        with showing_stages() as report:
            result = foresee(measured, slow, report)
        verdict = refined(verdict, result.verdict)
    verdict = verdict.with_findings(*check.live_findings)
    write_plan(out / "checked_plan.yaml", plan)
    save_result(out, verdict, result.prediction)
    print(verdict.status.upper())
    for finding in verdict.findings:
        print(f"  {finding.kind}{' (blocks)' if finding.blocking else ''}: {finding.message}")
    print(f"Report: {out / 'report.html'}")
    return verdict.status
