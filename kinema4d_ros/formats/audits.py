"""Reads and writes the audit's files: tracks, a mechanism's URDF and loops, and the residuals' plot."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from kinema4d_ros.audit.mechanisms.criteria import Audit
from kinema4d_ros.audit.mechanisms.families import CONDITIONS, FAMILIES, generate
from kinema4d_ros.audit.mechanisms.mechanism import Mechanism
from kinema4d_ros.audit.mechanisms.scores import CRITERIA
from kinema4d_ros.audit.mechanisms.tracks import Tracks
from kinema4d_ros.core.atomic import atomic_path, write_text
from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.text import errors_in_file, read_documents, read_xml, write_document
from kinema4d_ros.formats.outputs import Output
from kinema4d_ros.formats.pictures import write_picture
from kinema4d_ros.formats.signatures import npz_names

TRACKS_FORMAT = "kinema4d.tracks/1"
_TEXT_ARRAYS = ("links", "joint_names")
_UNITS = dict(zip(CRITERIA, ("m", "m/s", "m/s²", "N m or N", "J", "m"), strict=True))


def read_tracks(path: Path) -> Tracks:
    """Read tracks from an .npz. A file without a `format` is taken to have the first one."""
    with errors_in_file(path):
        try:
            with np.load(path, allow_pickle=False) as file:
                arrays = {name: file[name] for name in ("format", *Tracks.__annotations__) if name in file}
        except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"It is no .npz of plain arrays ({error}): save it with numpy.savez.") from error
        if (found := str(arrays.pop("format", TRACKS_FORMAT))) != TRACKS_FORMAT:
            raise InputError(f"It has the format {found}, and the audit reads {TRACKS_FORMAT}.")
        if missing := [name for name in ("times", "points", "links", "local_points") if name not in arrays]:
            raise KeyError(missing[0])
        fields: dict[str, Any] = {
            name: tuple(array.astype(str).tolist()) if name in _TEXT_ARRAYS else array.astype(float)
            for name, array in arrays.items()
        }
        return Tracks(**fields)


def write_tracks(path: Path, tracks: Tracks) -> None:
    """Write tracks as `read_tracks` reads them."""
    arrays: dict[str, Any] = {name: value for name, value in vars(tracks).items() if value is not None}
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        np.savez(file, format=TRACKS_FORMAT, **arrays)


def read_mechanism(urdf: Path, targets: str = "") -> Mechanism:
    """Read NAME.urdf, with the loops in NAME.loops.yaml if there is one. No mesh is needed."""
    text, loops = read_xml(urdf), urdf.with_suffix(".loops.yaml")
    overrides = {"targets": targets} if targets else {}
    with errors_in_file(urdf):
        tree = Mechanism(text, overrides)
    if not loops.exists():
        return tree
    with errors_in_file(loops):
        return Mechanism(text, read_documents(loops)[0] | overrides)


def write_mechanism(urdf: Path, mechanism: Mechanism) -> None:
    """Write a mechanism as `read_mechanism` reads it."""
    write_document(urdf.with_suffix(".loops.yaml"), mechanism.declared)
    write_text(urdf, mechanism.urdf)


def mechanism_output(folder: Path) -> Output:
    """Return the output of `kinema4d mechanism`: FAMILY.urdf, its loops and `reference.npz`."""
    return Output(folder, "mechanism", _recognise_mechanism)


def _recognise_mechanism(folder: Path) -> Iterator[str]:
    """Yield the files of a result that has no manifest. A URDF must be the very one that is generated."""
    reference = folder / "reference.npz"
    for family in FAMILIES:
        urdf, loops = folder / f"{family}.urdf", folder / f"{family}.loops.yaml"
        if not (urdf.is_file() and loops.is_file()):
            continue
        with suppress(InputError):
            found = read_xml(urdf), read_documents(loops)
            for generated in (generate(family, condition) for condition in CONDITIONS):
                if found == (generated.urdf, [generated.declared]):
                    yield from (urdf.name, loops.name)
                    if npz_names(reference, TRACKS_FORMAT) and _is_reference(
                        read_tracks(reference), generated
                    ):
                        yield reference.name
                    break


def _is_reference(tracks: Tracks, mechanism: Mechanism) -> bool:
    """Return whether these are the mechanism's reference tracks; a model's differ from their reference."""
    return (
        set(tracks.links) == set(mechanism.link_names[1:])
        and tracks.reference is not None
        and np.array_equal(tracks.points, tracks.reference)
    )


def plot_residuals(path: Path, result: Audit) -> None:
    """Write a PNG with a panel for each criterion."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure((12, 6.5), dpi=100, layout="constrained")
    variants = {
        "native": result.native,
        "reconstructed": result.reconstructed,
        "reference replay": result.replay,
    }
    for panel, (name, meaning) in zip(figure.subplots(2, 3).flat, CRITERIA.items(), strict=True):
        panel.set(title=f"{name}: {meaning} ({_UNITS[name]})", xlabel="s", yscale="log")
        measured = [
            (index, variant, criteria[name])
            for index, (variant, criteria) in enumerate(variants.items())
            if criteria and criteria[name].target
        ]
        for index, variant, criterion in measured:
            if criterion.curve is not None and criterion.target:
                panel.plot(
                    result.times,
                    np.maximum(criterion.curve, criterion.target / 1e4),
                    f"C{index}",
                    label=variant,
                )
        if measured:
            panel.axhline(measured[0][2].target, color="k", linestyle="--", label="target")
            panel.legend(fontsize=8)
        else:
            panel.text(0.5, 0.5, result.reconstructed[name].why_not, ha="center", transform=panel.transAxes)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    write_picture(path, "audit", np.asarray(canvas.buffer_rgba())[..., :3])
