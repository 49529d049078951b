"""The audit's files: tracks, a mechanism's URDF with its loops, and the plot of the residuals."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from kinema4d_ros.audit.criteria import Audit
from kinema4d_ros.audit.mechanism import Mechanism
from kinema4d_ros.audit.scores import CRITERIA
from kinema4d_ros.audit.tracks import Tracks
from kinema4d_ros.errors import InputError
from kinema4d_ros.files.atomic import atomic_path, write_text
from kinema4d_ros.files.text import blaming, read_documents, read_text, write_document

TRACKS_FORMAT = "kinema4d.tracks/1"
_NAMES = ("links", "joint_names")
_UNITS = dict(zip(CRITERIA, ("m", "m/s", "m/s²", "N m or N", "J", "m"), strict=True))


def read_tracks(path: Path) -> Tracks:
    """A file without a `format` is of the first one."""
    with blaming(path):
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
            name: tuple(array.astype(str).tolist()) if name in _NAMES else array.astype(float)
            for name, array in arrays.items()
        }
        return Tracks(**fields)


def write_tracks(path: Path, tracks: Tracks) -> None:
    """As `read_tracks` reads them."""
    arrays: dict[str, Any] = {name: value for name, value in vars(tracks).items() if value is not None}
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        np.savez(file, format=TRACKS_FORMAT, **arrays)


def read_mechanism(urdf: Path, targets: str = "") -> Mechanism:
    """NAME.urdf, with the loops in NAME.loops.yaml if there is one. No mesh is needed."""
    text, loops = read_text(urdf), urdf.with_suffix(".loops.yaml")
    chosen = {"targets": targets} if targets else {}
    with blaming(urdf):
        tree = Mechanism(text, chosen)
    if not loops.exists():
        return tree
    with blaming(loops):
        return Mechanism(text, read_documents(loops)[0] | chosen)


def write_mechanism(urdf: Path, mechanism: Mechanism) -> None:
    """As `read_mechanism` reads it."""
    write_document(urdf.with_suffix(".loops.yaml"), mechanism.declared)
    write_text(urdf, mechanism.urdf)


def plot_residuals(path: Path, result: Audit) -> None:
    """A PNG with a panel for each criterion."""
    from matplotlib.figure import Figure

    figure = Figure((12, 6.5), layout="constrained")
    ways = {"native": result.native, "reconstructed": result.reconstructed, "reference replay": result.replay}
    for panel, (name, meaning) in zip(figure.subplots(2, 3).flat, CRITERIA.items(), strict=True):
        panel.set(title=f"{name}: {meaning} ({_UNITS[name]})", xlabel="s", yscale="log")
        measured = [
            (at, way, one[name]) for at, (way, one) in enumerate(ways.items()) if one and one[name].target
        ]
        for at, way, criterion in measured:
            if criterion.curve is not None and criterion.target:
                panel.plot(
                    result.times, np.maximum(criterion.curve, criterion.target / 1e4), f"C{at}", label=way
                )
        if measured:
            panel.axhline(measured[0][2].target, color="k", linestyle="--", label="target")
            panel.legend(fontsize=8)
        else:
            panel.text(0.5, 0.5, result.reconstructed[name].why_not, ha="center", transform=panel.transAxes)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as scratch:
        figure.savefig(scratch, format="png", dpi=100)
