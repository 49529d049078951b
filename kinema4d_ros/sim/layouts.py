"""Generates random tabletop cells. The robot's base is at the origin, and faces along x."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.sim.props import Part, Prop, block, bottle, slab, vessel


@dataclass(frozen=True, eq=False)
class Layout:
    """Holds a cell's loose and fixed props. `table` [2, 3] is the low and the high corner of its top."""

    loose: tuple[Prop, ...]
    fixed: tuple[Prop, ...]
    table: Array

    @property
    def props(self) -> tuple[Prop, ...]:
        """Return the loose props, then the fixed ones."""
        return self.loose + self.fixed


def random_layout(rng: Generator) -> Layout:
    """Sample a table with one to five objects, upright, lying, touching or stacked, and perhaps a wall."""
    level = -rng.uniform(0, 0.1) * (rng.random() < 0.3)
    left, right, far = rng.uniform(0.22, 0.55), -rng.uniform(0.22, 0.55), rng.uniform(0.6, 0.9)
    floor = level - rng.uniform(0.7, 0.8)
    fixed = [
        slab((-0.25, right, level - 0.04), (far, left, level), random_color(rng)),
        slab((-6, -6, floor - 0.1), (6, 6, floor), random_color(rng)),
    ]
    if rng.random() < 0.25:
        near, away = (left, left + 0.05) if rng.random() < 0.5 else (right - 0.05, right)
        fixed.append(slab((-0.5, near, floor), (1.3, away, 0.9), random_color(rng)))
    table = np.array([[-0.25, right, level], [far, left, level]])
    loose: list[Prop] = []
    for _ in range(rng.choice([1, 2, 3, 4, 5], p=[0.2, 0.3, 0.25, 0.15, 0.1])):
        parts, can_lie = random_shape(rng)
        prop = Prop(
            parts, color=random_color(rng), friction=rng.uniform(0.25, 0.8), density=rng.uniform(150, 1000)
        )
        if placed := _place(prop, can_lie and rng.random() < 0.25, loose, table, rng):
            loose.append(placed)
    return Layout(tuple(loose), tuple(fixed), table)


def random_color(rng: Generator) -> tuple[int, ...]:
    """Sample an RGB colour that is neither black nor white."""
    return tuple(rng.integers(40, 240, 3).tolist())


def random_shape(rng: Generator) -> tuple[tuple[Part, ...], bool]:
    """Sample the parts of a household object, and say whether it can lie on its side."""
    kind = rng.choice(["box", "cylinder", "bottle", "mug", "bowl"], p=[0.33, 0.2, 0.31, 0.09, 0.07])
    if kind == "box":
        return block("box", rng.uniform(0.03, 0.1), rng.uniform(0.03, 0.14), rng.uniform(0.03, 0.2)), True
    width = rng.uniform(0.035, 0.09)
    if kind == "cylinder":
        return block("cylinder", width, width, rng.uniform(0.04, 0.2)), True
    if kind == "bottle":
        section = "box" if rng.random() < 0.35 else "cylinder"
        return bottle(width, rng.uniform(0.12, 0.27), section, rng.uniform(0.6, 0.85)), True
    if kind == "mug":
        rim = rng.uniform(0.07, 0.095)
        return vessel(rim * rng.uniform(0.75, 1), rim, rng.uniform(0.075, 0.12), handle=True), False
    rim = rng.uniform(0.11, 0.17)
    return vessel(rim * rng.uniform(0.5, 0.65), rim, rng.uniform(0.045, 0.07)), False


def _place(prop: Prop, lying: bool, others: list[Prop], table: Array, rng: Generator) -> Prop | None:
    low, high = np.array([0.3, max(table[0, 1] + 0.05, -0.38)]), np.minimum(table[1, :2] - 0.05, (0.7, 0.38))
    level, style = table[0, 2], rng.random() if others else 1.0
    if style < 0.08:
        under = others[-1]
        top = under.vertices[:, 2].max()
        if len(under.parts) == 1 and under.parts[0].kind == "box" and top < level + 0.1 and not lying:
            x, y = under.vertices[:, :2].mean(axis=0)
            return prop.placed(x, y, top, rng.uniform(0, 2 * np.pi))
    for _ in range(12):
        x, y = rng.uniform(low, high)
        candidate = prop.placed(x, y, level, rng.uniform(0, 2 * np.pi), lying)
        if style < 0.25:
            gap, direction = _separation(candidate, others[-1])
            candidate.base_T_prop[:2, 3] -= direction * (gap - rng.choice([0.001, 0.02, 0.04]))
        footprint = candidate.vertices[:, :2]
        on_table = (footprint > (0.22, table[0, 1])).all() and (footprint < table[1, :2]).all()
        if on_table and all(_separation(candidate, other)[0] > 0 for other in others):
            return candidate
    return None


def _separation(prop: Prop, other: Prop) -> tuple[float, Array]:
    """Return the gap (m) between two footprints, and the direction from `other` in which it is widest."""
    angles = np.linspace(0, 2 * np.pi, 72, endpoint=False)
    directions = np.array([np.cos(angles), np.sin(angles)])
    gaps = (prop.vertices[:, :2] @ directions).min(0) - (other.vertices[:, :2] @ directions).max(0)
    return float(gaps.max()), directions[:, gaps.argmax()]
