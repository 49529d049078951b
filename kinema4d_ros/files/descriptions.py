"""A robot from its URDF or xacro file, with the SRDF beside it."""

from collections.abc import Sequence
from pathlib import Path
from unittest import mock

from kinema4d_ros.errors import InputError
from kinema4d_ros.files.text import blaming, read_documents, read_text
from kinema4d_ros.robot.description import parse_srdf, parse_xml
from kinema4d_ros.robot.meshes import package_roots
from kinema4d_ros.robot.model import Robot

NAMES = ("robot.urdf", "robot.urdf.xacro", "robot.xacro")


def find_file(folders: Sequence[Path], *names: str) -> Path | None:
    """The first of the names in the first folder that has one. A broken link counts, and is then reported."""
    candidates = (folder / name for folder in folders for name in names)
    return next((path for path in candidates if path.exists() or path.is_symlink()), None)


def read_robot(path: Path, folders: Sequence[Path] = ()) -> Robot:
    """Meshes, `robot.srdf` and `xacro_args.yaml` are looked for in `folders`, and beside the file."""
    folders = [*folders, path.resolve().parent]
    with blaming(path):
        text = read_text(path)
        if "xacro" in text and (path.suffix == ".xacro" or "<xacro:" in text or "${" in text):
            text = _expanded(path, text, folders)
        robot = Robot(text, [path.parent, *folders])
    if srdf := find_file(folders, "robot.srdf"):
        with blaming(srdf):
            robot.allowed_pairs = parse_srdf(read_text(srdf))
    return robot


def _expanded(path: Path, text: str, folders: Sequence[Path]) -> str:
    import xacro
    from xacro import substitution_args

    def find_package(name: str) -> str:
        for root in (*(folder / "packages" for folder in folders), *package_roots()):
            if (root / name).is_dir():
                return str(root / name)
        raise InputError(f"the package '{name}' is in no sourced workspace, nor in packages/")

    parse_xml(text, "URDF")
    given = read_documents(found)[0] if (found := find_file(folders, "xacro_args.yaml")) else {}
    arguments = {
        str(name): str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in given.items()
    }
    try:
        # xacro knows only ROS's own index of packages, which a capture's are not in.
        with mock.patch.object(substitution_args, "_eval_find", find_package):
            return str(xacro.process_file(str(path), mappings=arguments).toxml())
    except Exception as error:  # xacro passes on whatever its expressions raise
        raise InputError(f"xacro cannot expand it ({error}). Arguments go in xacro_args.yaml.") from error
