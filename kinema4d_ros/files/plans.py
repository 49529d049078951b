"""Trajectory files: YAML or JSON in the layout of `ros2 topic echo`."""

from pathlib import Path

from kinema4d_ros.errors import InputError
from kinema4d_ros.files.text import blaming, read_documents
from kinema4d_ros.robot.plan_layout import plan_from_mapping
from kinema4d_ros.robot.trajectory import Plan


def read_plans(path: Path) -> list[Plan]:
    """One plan for each document in the file."""
    with blaming(path):
        return [plan_from_mapping(document) for document in read_documents(path)]


def read_plan(path: str | Path) -> Plan:
    """The plan in a file. Several different plans are refused, since a verdict covers one."""
    plans = read_plans(Path(path))
    if any(plan != plans[0] for plan in plans):
        raise InputError(
            f"{path} holds {len(plans)} plans, parted by `---`: keep the one to check "
            "(`ros2 topic echo --once` saves one)."
        )
    return plans[0]
