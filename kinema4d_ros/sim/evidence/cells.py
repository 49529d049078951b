"""Furnishes a cell for each kind of trial. The robot's base is at the origin, and faces along x."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from kinema4d_ros.geometry.transforms import Array, transform
from kinema4d_ros.sim.layouts import Layout, random_color, random_layout, random_shape
from kinema4d_ros.sim.props import Prop, block, bottle, slab

_CEILING_M = 1.9  # above the robot's base
_BOARD_M = 0.02


@dataclass(frozen=True, eq=False)
class Cell:
    """Holds the `target` prop, which a plan is made to touch or to miss, and all the `others`.

    `level` is the height (m) of the table. `opening` is the unit vector along which a hand enters a shelf.
    """

    target: Prop
    others: tuple[Prop, ...]
    level: float
    opening: Array | None = None

    @property
    def props(self) -> tuple[Prop, ...]:
        """Return the target, then the others."""
        return (self.target, *self.others)


def random_cell(kind: str, rng: Generator) -> Cell:
    """Sample a table with objects in a room, and whatever else the kind of trial is about."""
    while not (layout := random_layout(rng)).loose:
        pass
    level = float(layout.table[0, 2])
    fixed = [*layout.fixed, *_room(layout, rng)]
    # Nothing is stacked, as what it rests on may be left out.
    standing = [prop for prop in layout.loose if prop.vertices[:, 2].min() < level + 0.001]
    target, *loose = (replace(prop, finish="glossy") if rng.random() < 0.25 else prop for prop in standing)
    if kind in _FURNITURE:
        bearing = transform(Rotation.from_euler("z", rng.uniform(-0.7, 0.7)).as_matrix())
        parts, supports = (
            [replace(prop, base_T_prop=bearing @ prop.base_T_prop) for prop in group]
            for group in _FURNITURE[kind](level, rng)
        )
        loose = [prop for prop in (target, *loose) if _is_clear_of(prop, [*parts, *supports])]
        # Work under an overhang is mostly about what stands there.
        if kind == "overhang" and loose and rng.random() < 0.4:
            return Cell(loose[0], (*loose[1:], *parts, *supports, *fixed), level)
        target = parts.pop(rng.integers(len(parts)))
        opening = bearing[:3, 0] if kind == "shelf" else None
        return Cell(target, (*parts, *supports, *loose, *fixed), level, opening)
    if kind in ("black", "clear", "under_arm"):
        x, y = target.base_T_prop[:2, 3]
        target = _special_object(kind, rng).placed(x, y, level, rng.uniform(0, 2 * np.pi))
        loose = [prop for prop in loose if _is_clear_of(prop, [target])]
    return Cell(target, (*loose, *fixed), level)


def _room(layout: Layout, rng: Generator) -> list[Prop]:
    """Return four walls, a ceiling, and the plinth of a robot that stands above the table."""
    color, floor, level = random_color(rng), layout.fixed[1].vertices[:, 2].max(), layout.table[0, 2]
    back, front, right, left = rng.uniform(2.2, 4.0, 4) * (-1, 1, -1, 1)
    props = [
        slab((back - 0.1, right, floor), (back, left, _CEILING_M), color),
        slab((front, right, floor), (front + 0.1, left, _CEILING_M), color),
        slab((back, right - 0.1, floor), (front, right, _CEILING_M), color),
        slab((back, left, floor), (front, left + 0.1, _CEILING_M), color),
        slab((back, right, _CEILING_M), (front, left, _CEILING_M + 0.1), color),
    ]
    if level < 0:
        props.append(slab((-0.15, -0.1, level), (0.08, 0.1, 0.0), (90, 90, 95)))
    return props


def _special_object(kind: str, rng: Generator) -> Prop:
    if kind == "black":
        return Prop(random_shape(rng)[0], color=(18, 18, 20), finish="black")
    width = rng.uniform(0.05, 0.08)
    if kind == "clear":
        glass = block("cylinder", width, width, rng.uniform(0.08, 0.16))
        parts = glass if rng.random() < 0.5 else bottle(width, rng.uniform(0.15, 0.27))
        return Prop(parts, color=(205, 225, 230), finish="clear")
    section = str(rng.choice(["box", "cylinder"]))
    return Prop(block(section, width, width, rng.uniform(0.05, 0.1)), color=random_color(rng))


def _shelf(level: float, rng: Generator) -> tuple[list[Prop], list[Prop]]:
    """Return the boards and goods of a rack that opens towards the robot, and its frame."""
    front, half, color = rng.uniform(0.58, 0.7), rng.uniform(0.25, 0.4), random_color(rng)
    back, floor = front + rng.uniform(0.22, 0.32), level - 0.7
    heights = level + rng.uniform(0.1, 0.25) + rng.uniform(0.28, 0.38) * np.arange(3)
    *boards, roof = (slab((front, -half, top - _BOARD_M), (back, half, top), color) for top in heights)
    goods = [
        Prop(random_shape(rng)[0], color=random_color(rng)).placed(front + rng.uniform(0.07, 0.13), y, top)
        for top in heights[:2]
        for y in rng.choice([-0.6, 0, 0.6], rng.integers(1, 3), replace=False) * half
    ]
    sides = (-half - _BOARD_M, half)
    if rng.random() < 0.5:
        frame = [slab((front, y, floor), (back, y + _BOARD_M, heights[-1]), color) for y in sides]
        frame.append(slab((back, -half, floor), (back + _BOARD_M, half, heights[-1]), color))
    else:
        frame = [
            slab((x, y, floor), (x + _BOARD_M, y + _BOARD_M, heights[-1]), color)
            for x in (front, back - _BOARD_M)
            for y in sides
        ]
    return [*boards, *goods], [roof, *frame]


def _overhang(level: float, rng: Generator) -> tuple[list[Prop], list[Prop]]:
    """Return a board or a cabinet that juts out over the table, and the posts that carry it."""
    front, half, color = rng.uniform(0.45, 0.65), rng.uniform(0.2, 0.45), random_color(rng)
    bottom, back = level + rng.uniform(0.35, 0.6), rng.uniform(0.9, 1.0)
    top = bottom + rng.choice([_BOARD_M, rng.uniform(0.08, 0.25)])
    posts = [slab((back, y, level - 0.7), (back + 0.04, y + 0.04, top), color) for y in (-half, half - 0.04)]
    return [slab((front, -half, bottom), (back, half, top), color)], posts


def _hanging(level: float, rng: Generator) -> tuple[list[Prop], list[Prop]]:
    """Return a cable from the ceiling, bare or with a lamp or a tool on its end."""
    thickness, bottom = rng.uniform(0.008, 0.02), level + rng.uniform(0.2, 0.55)
    parts = block("cylinder", thickness, thickness, _CEILING_M - bottom)
    if rng.random() < 0.7:
        width = rng.uniform(0.04, 0.15)
        parts += block(str(rng.choice(["box", "cylinder"])), width, width, rng.uniform(0.05, 0.2))
    return [Prop(parts, color=random_color(rng)).placed(rng.uniform(0.42, 0.7), 0, bottom)], []


_FURNITURE = {"shelf": _shelf, "overhang": _overhang, "hanging": _hanging}


def _is_clear_of(prop: Prop, others: list[Prop]) -> bool:
    """Return whether the prop's bounding box is outside those of the others."""
    low, high = prop.vertices.min(axis=0), prop.vertices.max(axis=0)
    return all(
        (low > other.vertices.max(axis=0)).any() or (high < other.vertices.min(axis=0)).any()
        for other in others
    )
