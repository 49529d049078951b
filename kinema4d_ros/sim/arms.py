"""Loads the robots of the simulated episodes."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from kinema4d_ros.core.errors import InputError, SetupError
from kinema4d_ros.core.text import read_xml
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.robot.meshes import resolve
from kinema4d_ros.robot.model import Robot

_REAL_ARMS = {
    "panda": ("panda_description/urdf/panda.urdf", "panda_hand_tcp", (0, -0.3, 0, -2.2, 0, 1.9, 0.785, 0.02)),
    "ur5": ("ur_description/urdf/ur5_robot.urdf", "tool0", (0, -1.7, 1.7, -1.57, -1.57, 0)),
    "xarm7": ("xarm_description/urdf/xarm7.urdf", "link_eef", (0, -0.2, 0, 1.0, 0, 1.2, 0)),
}
PROBES = tuple(f"probe{number}" for number in range(16))
NAMES = (*_REAL_ARMS, "probe")


@dataclass(frozen=True, eq=False)
class Arm:
    """Holds a robot, the link at its tip (z pointing out of it), and joint positions that point it down."""

    name: str
    robot: Robot
    tip: int
    home: Array


def example_urdf(name: str) -> str:
    """Return the path of a real arm's URDF in example-robot-data."""
    try:
        return str(resolve(f"package://example-robot-data/robots/{_REAL_ARMS[name][0]}"))
    except InputError as error:
        raise SetupError("The simulated arms need `pip install example-robot-data`.") from error


@cache
def load_arm(name: str) -> Arm:
    """Load a real arm by name, or one of PROBES, which are plain tools of many sizes on a gantry."""
    if name in _REAL_ARMS:
        urdf = Path(example_urdf(name))
        robot = Robot(read_xml(urdf), srdf=read_xml(urdf.parents[1] / "srdf" / f"{name}.srdf"))
        return Arm(name, robot, robot.link_names.index(_REAL_ARMS[name][1]), np.array(_REAL_ARMS[name][2]))
    robot = Robot(_probe_urdf(np.random.default_rng(PROBES.index(name))))
    return Arm(name, robot, robot.link_names.index("tip"), np.array([0.4, 0, 0.3, 0, 0, 0]))


def _probe_urdf(rng: np.random.Generator) -> str:
    width, length = np.exp(rng.uniform(np.log(0.012), np.log(0.1))), rng.uniform(0.06, 0.25)
    if rng.random() < 0.6:
        shape = f'<box size="{width:.4f} {width * rng.uniform(0.5, 1.5):.4f} {length:.4f}"/>'
    else:
        shape = f'<cylinder radius="{width / 2:.4f}" length="{length:.4f}"/>'
    chain = ["base", "x", "y", "z", "pitch", "roll", "yaw"]
    axes = ["1 0 0", "0 1 0", "0 0 1", "0 1 0", "1 0 0", "0 0 1"]
    joints = "".join(
        f'<link name="{child}"/><joint name="{child}" type="{"prismatic" if index < 3 else "continuous"}">'
        f'<parent link="{chain[index]}"/><child link="{child}"/><axis xyz="{axes[index]}"/>'
        '<limit lower="-1.2" upper="1.2" effort="100" velocity="10"/></joint>'
        for index, child in enumerate(chain[1:])
    )
    return (
        f'<robot name="probe"><link name="base"/>{joints}<link name="tip"><visual>'
        f'<origin xyz="0 0 {-length / 2:.4f}"/><geometry>{shape}</geometry></visual></link>'
        '<joint name="mount" type="fixed"><parent link="yaw"/><child link="tip"/>'
        f'<origin rpy="{np.pi} 0 0"/></joint></robot>'
    )
