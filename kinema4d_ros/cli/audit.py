"""`kinema4d audit` and `kinema4d mechanism`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from kinema4d_ros.cli.common import Seed, require_simulator


def audit(
    tracks: Annotated[Path, typer.Argument(help="An .npz of times, points, links and local_points.")],
    urdf: Annotated[Path, typer.Option(help="The mechanism. Its loops are in NAME.loops.yaml beside it.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of the table.")] = False,
    plot: Annotated[Path | None, typer.Option(help="Write the residuals over time into this PNG.")] = None,
    targets: Annotated[
        str, typer.Option(help="planar, servo or spatial; by default, by the joints' axes.")
    ] = "",
) -> None:
    """Test predicted motion against a mechanism's geometry and dynamics."""
    from kinema4d_ros.audit import criteria
    from kinema4d_ros.audit.scores import CRITERIA
    from kinema4d_ros.files.audits import plot_residuals, read_mechanism, read_tracks
    from kinema4d_ros.models.loading import require_extra

    require_extra("sim", *["matplotlib"] * bool(plot))
    result = criteria.audit(read_mechanism(urdf, targets), read_tracks(tracks))
    if plot:
        plot_residuals(plot, result)
    fields = result.to_dict()
    if as_json:
        print(json.dumps(fields, indent=2))
        return
    for way in filter(fields.get, ("native", "reconstructed", "reference_replay")):
        found = fields[way]
        moved = f", after a correction of {found['correction_mm']:.2f} mm" if "correction_mm" in found else ""
        passed = "passes all six" if found["joint_pass"] else "no joint pass"
        print(f"{way}: S_comp {found['s_comp']:.2f}, coverage {found['coverage']:.0%}, {passed}{moved}")
        print(f"  {'':15}{'residual':>10}{'target':>10}{'score':>8}")
        for name, meaning in CRITERIA.items():
            print(f"  {name} {meaning:13}{_row(found['criteria'][name])}")


def _row(criterion: dict[str, Any]) -> str:
    if criterion["score"] is None:
        return f"{'N/A':>10}  {criterion['why_not']}"
    verdict = "" if criterion["residual"] <= criterion["target"] else "  fails"
    return f"{criterion['residual']:10.3g}{criterion['target']:10.3g}{criterion['score']:8.2f}{verdict}"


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
    from kinema4d_ros.audit.families import generate
    from kinema4d_ros.files.audits import write_mechanism, write_tracks
    from kinema4d_ros.sim.references import reference_tracks

    made = generate(family, condition)
    out.mkdir(parents=True, exist_ok=True)
    write_mechanism(out / f"{family}.urdf", made)
    write_tracks(out / "reference.npz", reference_tracks(made, seed, rate))
    print(f"Try: kinema4d audit {out / 'reference.npz'} --urdf {out / family}.urdf")
