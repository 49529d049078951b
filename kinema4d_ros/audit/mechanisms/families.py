"""Generates five closed-loop mechanisms, under the paper's conditions. Their sizes are this project's."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kinema4d_ros.audit.mechanisms.mechanism import FORMAT, Mechanism
from kinema4d_ros.core.errors import InputError
from kinema4d_ros.geometry.transforms import Array, frame_with_z, unit

FAMILIES = ("crank_rocker", "crank_slider", "double_crank", "stewart", "delta")
# By a joint's rank along its chain.
_VISCOUS_FRICTION = (0.10, 0.03, 0.02, 0.04)
_COULOMB_FRICTION = (0.008, 0.005, 0.005, 0.007)
# Crank, coupler, rocker and ground.
_FOUR_BAR_LENGTHS_M = {"crank_rocker": (0.15, 0.45, 0.35, 0.45), "double_crank": (0.3, 0.35, 0.32, 0.1)}
_X, _Y, _Z = np.eye(3)


@dataclass(frozen=True)
class Condition:
    """Describes one variant of a mechanism.

    Friction is per joint along a chain. `payload` is kg, `density` kg/m^3, and `size` a factor.
    """

    viscous: bool = False
    coulomb: bool = False
    payload: float = 0.0
    density: float = 2700.0
    size: float = 1.0


CONDITIONS = {
    "nominal": Condition(),
    "viscous": Condition(viscous=True),
    "coulomb": Condition(coulomb=True),
    "friction": Condition(viscous=True, coulomb=True),
    "payload": Condition(payload=0.25),
    "dense": Condition(density=4050.0),
    "small": Condition(size=0.8),
}


def generate(family: str, condition: str = "nominal") -> Mechanism:
    """Return the mechanism, assembled at zero positions."""
    for name, choices in ((family, FAMILIES), (condition, tuple(CONDITIONS))):
        if name not in choices:
            raise InputError(f"'{name}' is none of {', '.join(choices)}.")
    builder = _UrdfBuilder(CONDITIONS[condition])
    if family == "stewart":
        _stewart(builder)
    elif family == "delta":
        _delta(builder)
    else:
        _planar(builder, family)
    declared = {"format": FORMAT, "targets": "spatial" if family in ("stewart", "delta") else "planar"}
    urdf = f'<robot name="{family}">\n<link name="base"/>\n{builder.xml}</robot>\n'
    return Mechanism(urdf, declared | {"actuated": builder.actuated, "loops": builder.loops})


@dataclass
class _UrdfBuilder:
    """Builds a URDF in the assembled pose, in which every link has the base's axes.

    Positions are given before they are scaled by the condition's `size`.
    """

    condition: Condition
    xml: str = ""
    origins: dict[str, Array] = field(default_factory=lambda: {"base": np.zeros(3)})
    actuated: list[str] = field(default_factory=list)
    loops: list[dict[str, Any]] = field(default_factory=list)

    def add(
        self,
        name: str,
        parent: str,
        joint: tuple[Array, Array, int],
        bar: tuple[Array, float, float] | None = None,
        slides: bool = False,
        rated: float = 0.0,
        loaded: bool = False,
    ) -> str:
        """Add a link, and return its name.

        Its `joint` has a position, an axis and a rank along its chain, for friction. The `bar` runs from
        there to an end, with a width and a depth. A `rated` effort makes it actuated.
        """
        position, axis, rank = joint
        condition = self.condition
        self.origins[name] = condition.size * position
        end, *section = bar or (position + 0.02 * axis, 0.02, 0.02)
        along = condition.size * (end - position)
        sides = np.array([*(condition.size * side for side in section), np.linalg.norm(along)])
        mass = condition.density * sides.prod()
        moments = mass * ((sides**2).sum() - sides**2) / 12
        # Pitch, then yaw, take z along the bar.
        angles = np.array([0, np.arccos(unit(along)[2]), np.arctan2(along[1], along[0])])
        origin_tag = f'<origin xyz="{_urdf_numbers(along / 2)}" rpy="{_urdf_numbers(angles)}"/>'
        inertia = " ".join(f'i{a}{a}="{moment:.9g}"' for a, moment in zip("xyz", moments, strict=True))
        payload = condition.payload if loaded else 0.0
        damping = _VISCOUS_FRICTION[rank] if condition.viscous else 0.0
        friction = _COULOMB_FRICTION[rank] if condition.coulomb else 0.0
        box = f'<geometry><box size="{_urdf_numbers(sides)}"/></geometry>'
        offset = self.origins[name] - self.origins[parent]
        self.xml += (
            f'<link name="{name}"><visual>{origin_tag}{box}</visual>'
            f'<inertial>{origin_tag}<mass value="{mass + payload:.9g}"/>'
            f'<inertia {inertia} ixy="0" ixz="0" iyz="0"/></inertial></link>\n'
            f'<joint name="{name}" type="{"prismatic" if slides else "continuous"}"><parent link="{parent}"/>'
            f'<child link="{name}"/><origin xyz="{_urdf_numbers(offset)}"/>'
            f'<axis xyz="{_urdf_numbers(axis)}"/>'
            f'<limit lower="-1" upper="1" effort="{rated}" velocity="100"/>'
            f'<dynamics damping="{damping}" friction="{friction}"/>'
            "</joint>\n"
        )
        if rated > 0:
            self.actuated.append(name)
        return name

    def pin(self, one: str, other: str, position: Array) -> None:
        """Close a loop with a ball joint."""
        local_points = [
            (self.condition.size * position - self.origins[link]).tolist() for link in (one, other)
        ]
        self.loops.append(
            {"link1": one, "point1": local_points[0], "link2": other, "point2": local_points[1]}
        )

    def platform(self, parent: str, ball_joint: Array, centre: Array, radius: float) -> str:
        """Add a plate that hangs from `parent` by a ball joint, made of three hinges."""
        for name, axis in (("ball_x", _X), ("ball_y", _Y)):
            parent = self.add(name, parent, (ball_joint, axis, 3))
        return self.add(
            "platform", parent, (ball_joint, _Z, 3), (2 * centre - ball_joint, 0.02, radius), loaded=True
        )


def _urdf_numbers(values: Array) -> str:
    return " ".join(f"{value:.12g}" for value in values)


def _planar(builder: _UrdfBuilder, family: str) -> None:
    """Build a level chain of four joints, whose last link is pinned to the base twice."""
    crank, coupler, rocker, ground = _FOUR_BAR_LENGTHS_M.get(family, (0.2, 0.55, 0, 0))
    elbow = crank * _Y
    if family == "crank_slider":
        wrist = pivot = np.sqrt(coupler**2 - crank**2) * _X
    else:
        pivot = ground * _X
        direction, distance = unit(pivot - elbow), np.linalg.norm(pivot - elbow)
        along = (coupler**2 - rocker**2 + distance**2) / (2 * distance)
        wrist = elbow + along * direction + np.sqrt(coupler**2 - along**2) * np.cross(_Z, direction)
    builder.add("crank", "base", (np.zeros(3), _Z, 0), (elbow, 0.02, 0.02), rated=5.0)
    builder.add("coupler", "crank", (elbow, _Z, 1), (wrist, 0.02, 0.02), loaded=True)
    slides = family == "crank_slider"
    last = builder.add(
        "slider" if slides else "rocker",
        "coupler",
        (wrist, _Z, 2),
        (wrist + 0.08 * _X, 0.04, 0.04) if slides else (pivot, 0.02, 0.02),
    )
    builder.add(
        "anchor", last, (pivot, _X if slides else _Z, 3), (pivot - 0.1 * _Y, 0.04, 0.04), slides=slides
    )
    for position in (pivot, pivot - 0.1 * _Y):
        builder.pin("anchor", "base", position)


def _on_circle(radius: float, degrees: float, height: float = 0.0) -> Array:
    return np.array([radius * np.cos(np.radians(degrees)), radius * np.sin(np.radians(degrees)), height])


def _strut(builder: _UrdfBuilder, name: str, parent: str, foot: Array, end: Array, width: float) -> str:
    """Add a bar on a universal joint, which cannot spin about itself."""
    across = frame_with_z(unit(end - foot))
    cross = builder.add(f"{name}_cross", parent, (foot, across[:3, 0], 1))
    return builder.add(name, cross, (foot, across[:3, 1], 2), (end, width, width))


def _stewart(builder: _UrdfBuilder) -> None:
    for leg in range(6):
        side, corner = (-1) ** leg, 120 * (leg // 2)
        foot, top = _on_circle(0.35, corner + 15 * side), _on_circle(0.2, corner + 45 * side, 0.4)
        middle = (foot + top) / 2
        barrel = _strut(builder, f"barrel{leg}", "base", foot, middle, 0.03)
        rod = builder.add(
            f"rod{leg}", barrel, (middle, unit(top - foot), 0), (top, 0.02, 0.02), slides=True, rated=40.0
        )
        if leg:
            builder.pin(rod, "platform", top)
        else:
            builder.platform(rod, top, 0.4 * _Z, 0.2)


def _delta(builder: _UrdfBuilder) -> None:
    for arm in range(3):
        shoulder, elbow, wrist = (
            _on_circle(radius, 120 * arm, z) for radius, z in ((0.15, 0), (0.38, -0.08), (0.06, -0.5))
        )
        axis = _on_circle(1, 120 * arm + 90)
        upper = builder.add(f"arm{arm}", "base", (shoulder, axis, 0), (elbow, 0.025, 0.025), rated=5.0)
        for side, shift in (("a", 0.05 * axis), ("b", -0.05 * axis)):
            rod = _strut(builder, f"rod{arm}{side}", upper, elbow + shift, wrist + shift, 0.01)
            if (arm, side) == (0, "a"):
                builder.platform(rod, wrist + shift, -0.5 * _Z, 0.08)
            else:
                builder.pin(rod, "platform", wrist + shift)
