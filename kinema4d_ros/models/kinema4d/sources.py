"""Finds the model's files in a folder, or downloads those that are needed from the hub."""

from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import snapshot_download

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.models.options import VideoOptions

ADDED, LORA = "added_weights.safetensors", "pytorch_lora_weights.safetensors"
BASE = "Wan-AI/Wan2.1-I2V-14B-480P-Diffusers"
_BASE_PARTS = ("transformer", "vae", "image_encoder", "image_processor", "scheduler")


@dataclass(frozen=True)
class Sources:
    """Holds the folders of the base model and of the checkpoint, and the file of a further LoRA."""

    base: Path
    checkpoint: Path
    lora: Path | None


def find_checkpoint(model: str) -> Path:
    """Return the folder that holds ADDED and LORA, given as a path or as `owner/repo[/folder][@revision]`."""
    folder = _local_path(model, "checkpoint", (f"*{ADDED}", f"*{LORA}"))
    found = [folder] if (folder / ADDED).exists() else sorted(path.parent for path in folder.rglob(ADDED))
    if len(found) != 1:
        choices = ", ".join(str(path.relative_to(folder)) for path in found)
        fix = f"add one of {choices} to the name" if found else "give a Kinema4D checkpoint"
        raise InputError(f"{model} holds {len(found)} files named {ADDED}: {fix}.")
    return found[0]


def find_base(name: str, checkpoint: Path | None, weights: bool = True) -> Path:
    """Return the base model's folder. Its text encoder is never fetched, nor `weights` unless asked for."""
    beside = checkpoint and checkpoint.resolve().parent / "base"
    name = name or (str(beside) if beside and (beside / "transformer").is_dir() else BASE)
    endings = ("json", "safetensors") if weights else ("json",)
    folder = _local_path(
        name, "base model", tuple(f"{part}/*.{end}" for part in _BASE_PARTS for end in endings)
    )
    if missing := [part for part in _BASE_PARTS if not (folder / part).is_dir()]:
        raise InputError(f"The base model {name} lacks {', '.join(missing)}: give one laid out as {BASE} is.")
    return folder


def find_sources(model: str, options: VideoOptions) -> Sources:
    """Find or download all of the model's files."""
    checkpoint = find_checkpoint(model)
    lora = _local_path(options.lora, "LoRA", ()) if options.lora else None
    return Sources(find_base(options.base, checkpoint), checkpoint, lora)


def _local_path(name: str, what: str, patterns: tuple[str, ...]) -> Path:
    if (path := Path(name).expanduser()).exists():
        return path
    location, _, revision = name.partition("@")
    owner, *rest = location.split("/")
    if not rest or owner in ("", ".", "..", "~") or Path(owner).exists():
        raise InputError(
            f"The {what} {name} does not exist: give its path, or a hub name such as owner/repo."
        )
    repo, subpath = f"{owner}/{rest[0]}", "/".join(rest[1:])
    wanted = [f"{subpath}/{pattern}".lstrip("/") for pattern in patterns] or [subpath]
    try:
        return Path(snapshot_download(repo, revision=revision or None, allow_patterns=wanted)) / subpath
    except Exception as error:  # the hub's client raises many unrelated types
        reason = str(error).strip().splitlines()[0]
        raise InputError(
            f"The {what} {name} is no path, and cannot be had from the hub ({reason}): check the name, "
            "log in with `hf auth login`, or download it and give the folder."
        ) from error
