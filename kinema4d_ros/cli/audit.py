"""Implements `kinema4d audit`, `calibrate-audit` and `mechanism`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from kinema4d_ros.cli.common import Model, Seed, require_simulator
from kinema4d_ros.cli.video import with_video_options
from kinema4d_ros.models.options import VideoOptions


def audit(
    tracks: Annotated[Path, typer.Argument(help="An .npz of tracks, or a saved prediction or its folder.")],
    urdf: Annotated[Path, typer.Option(help="The mechanism. Its loops are in NAME.loops.yaml beside it.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of the table.")] = False,
    plot: Annotated[Path | None, typer.Option(help="Write the residuals over time into this PNG.")] = None,
    targets: Annotated[
        str, typer.Option(help="planar, servo or spatial; by default, by the joints' axes.")
    ] = "",
) -> None:
    """Test predicted motion against a mechanism's geometry and dynamics."""
    from kinema4d_ros.audit.mechanisms import criteria
    from kinema4d_ros.audit.mechanisms.scores import CRITERIA
    from kinema4d_ros.core.errors import require_extra
    from kinema4d_ros.formats.audits import plot_residuals, read_mechanism, read_tracks
    from kinema4d_ros.formats.pictures import claim_picture
    from kinema4d_ros.formats.predictions import audit_prediction, is_prediction

    if plot:
        require_extra("sim", "matplotlib")
        claim_picture(plot, "audit")
    model, path = read_mechanism(urdf, targets), tracks / "prediction.npz" if tracks.is_dir() else tracks
    extra_fields: dict[str, Any] = {}
    if is_prediction(path):
        frame_measures, result, stored = audit_prediction(path, model)
        extra_fields = {
            "robot": {name: measure.value for name, measure in frame_measures.measures.items()},
            "when_predicted": stored,
        }
    else:
        result = criteria.audit(model, read_tracks(path))
    if plot:
        plot_residuals(plot, result)
    fields = result.to_dict() | extra_fields
    if as_json:
        print(json.dumps(fields, indent=2))
        return
    for variant in filter(fields.get, ("native", "reconstructed", "reference_replay")):
        scores = fields[variant]
        correction = (
            f", after a correction of {scores['correction_mm']:.2f} mm" if "correction_mm" in scores else ""
        )
        passed = "passes all six" if scores["joint_pass"] else "no joint pass"
        totals = f"S_comp {scores['s_comp']:.2f}, coverage {scores['coverage']:.0%}"
        print(f"{variant}: {totals}, {passed}{correction}")
        print(f"  {'':15}{'residual':>10}{'target':>10}{'score':>8}")
        for name, meaning in CRITERIA.items():
            print(f"  {name} {meaning:13}{_row(scores['criteria'][name])}")
    for name, value in fields.get("robot", {}).items():
        print(f"{name:17}{value:10.3f}")
    if stored := fields.get("when_predicted"):
        note = f"; its robot is {stored['robot']}" if isinstance(stored["robot"], str) else ""
        print(f"when it was predicted, it {'passed' if stored['passed'] else 'failed'}{note}")
        for name, measure in stored["measures"].items():
            verdict = "  fails" if measure["value"] > measure["limit"] else ""
            print(f"  {name:15}{measure['value']:10.3f}{measure['limit']:10.3f}{verdict}")


def _row(criterion: dict[str, Any]) -> str:
    if criterion["score"] is None:
        return f"{'N/A':>10}  {criterion['why_not']}"
    verdict = "" if criterion["residual"] <= criterion["target"] else "  fails"
    return f"{criterion['residual']:10.3g}{criterion['target']:10.3g}{criterion['score']:8.2f}{verdict}"


@with_video_options()
def calibrate_audit(
    episodes: Annotated[Path, typer.Argument(help="Folder of episodes from your own cell.")],
    out: Annotated[Path, typer.Option(help="The YAML file of limits; other models' entries are kept.")],
    options: VideoOptions,
    model: Model = "compact",
) -> None:
    """Set the audit's limits for one model, by how its predictions of your episodes score."""
    from kinema4d_ros.evaluation.audit_calibration import calibrate
    from kinema4d_ros.formats.audit_limits import claim_limits
    from kinema4d_ros.formats.episodes import episode_paths
    from kinema4d_ros.models.registry import load_model

    episode_paths(episodes)
    claim_limits(out)
    calibrate(episodes, load_model(model, options=options), out, print)
    print(f"Use it with --audit-limits {out}, or the predictor's parameter audit_limits.")


def mechanism(
    family: Annotated[
        str, typer.Argument(help="crank_rocker, crank_slider, double_crank, stewart or delta.")
    ],
    out: Annotated[Path, typer.Option(help="Folder for the URDF, its loops and reference.npz.")],
    condition: Annotated[
        str, typer.Option(help="nominal, viscous, coulomb, friction, payload, dense or small.")
    ] = "nominal",
    rate: Annotated[float, typer.Option(min=5, max=1000, help="Samples per second.")] = 60.0,
    seed: Seed = 0,
) -> None:
    """Write a closed mechanism and two seconds of its true motion, to try a model or the audit on."""
    require_simulator()
    from kinema4d_ros.audit.mechanisms.families import CONDITIONS, generate
    from kinema4d_ros.formats.audits import mechanism_output, write_mechanism, write_tracks
    from kinema4d_ros.sim.references import reference_tracks

    generated = generate(family, condition)
    output = mechanism_output(out)
    output.claim([f"{family}.urdf", f"{family}.loops.yaml", "reference.npz"])
    tracks = reference_tracks(generated, seed, rate, size=CONDITIONS[condition].size)
    with output.replacing() as scratch:
        write_mechanism(scratch / f"{family}.urdf", generated)
        write_tracks(scratch / "reference.npz", tracks)
    print(f"Try: kinema4d audit {out / 'reference.npz'} --urdf {out / family}.urdf")
