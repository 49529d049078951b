"""Frictional contact between rigid bodies, by sequential impulses.

Bodies are rows of `velocities` [K + 1, 6] (m/s, rad/s) and `mobility` [K + 1, 10] (the inverses of
mass and of inertia, in the support's frame). The last body is the world, which nothing moves.
"""

import math

from kinema4d_ros.compiled import kernel
from kinema4d_ros.geometry import Array
from kinema4d_ros.vectors import Vector, add, cross, dot, part, put, row, scaled

# Columns of a contact: its two bodies, and the arm from each centre; the normal, which pushes the
# first; the velocity of a robot's point; the gap; the friction; and what the solver keeps.
FIRST, SECOND, ARM, OTHER_ARM, NORMAL, DRIVEN, GAP, FRICTION = 0, 1, 2, 5, 8, 11, 14, 15
PRESSED, _RUBBED, _EASE, CONTACT_SIZE = 16, 17, 20, 21
_SWEEPS = 12
_FASTEST_ESCAPE = 0.03  # m/s; an overlap is mostly an error in the shape, and must not throw things


@kernel
def spin_from(mobility: Array, body: int, torque: Vector) -> Vector:
    """The change of spin that an angular impulse gives a body."""
    x, y, z = part(mobility, body, 1), part(mobility, body, 4), part(mobility, body, 7)
    return dot(x, torque), dot(y, torque), dot(z, torque)


@kernel
def _ease(mobility: Array, body: int, arm: Vector, way: Vector) -> float:
    """The speed that a unit impulse gives the point that it acts on."""
    lever = cross(arm, way)
    return float(mobility[body, 0] + dot(lever, spin_from(mobility, body, lever)))


@kernel
def _speed_at(velocities: Array, body: int, arm: Vector) -> Vector:
    return add(row(velocities, body), cross(part(velocities, body, 3), arm), 1.0)


@kernel
def _kick(velocities: Array, mobility: Array, body: int, arm: Vector, impulse: Vector) -> None:
    put(velocities, body, 0, add(row(velocities, body), impulse, mobility[body, 0]))
    spin = spin_from(mobility, body, cross(arm, impulse))
    put(velocities, body, 3, add(part(velocities, body, 3), spin, 1.0))


@kernel
def resolve(contacts: Array, velocities: Array, mobility: Array, span: float) -> None:
    """Change `velocities` so that no contact closes within `span` (s), nor slips against its friction."""
    contacts[:, PRESSED:] = 0
    for sweep in range(_SWEEPS):
        largest = 0.0
        for at in range(len(contacts)):
            one, other = int(contacts[at, FIRST]), int(contacts[at, SECOND])
            arm, other_arm = part(contacts, at, ARM), part(contacts, at, OTHER_ARM)
            normal = part(contacts, at, NORMAL)
            if not sweep:
                ease = _ease(mobility, one, arm, normal) + _ease(mobility, other, other_arm, normal)
                contacts[at, _EASE] = ease
            slip = add(_speed_at(velocities, one, arm), _speed_at(velocities, other, other_arm), -1.0)
            slip = add(slip, part(contacts, at, DRIVEN), -1.0)
            parting, gap = dot(slip, normal), contacts[at, GAP]
            wanted = -gap / span if gap > 0 else min(-0.3 * gap / span, _FASTEST_ESCAPE)
            pressed = max(contacts[at, PRESSED] + (wanted - parting) / contacts[at, _EASE], 0.0)
            if not pressed and not contacts[at, PRESSED]:
                continue
            slip, rubbed = add(slip, normal, -parting), part(contacts, at, _RUBBED)
            speed = math.sqrt(dot(slip, slip))
            if speed > 1e-9:
                way = scaled(slip, 1 / speed)
                ease = _ease(mobility, one, arm, way) + _ease(mobility, other, other_arm, way)
                rubbed = add(rubbed, slip, -0.7 / ease)
            most = contacts[at, FRICTION] * pressed
            rubbed = scaled(rubbed, min(1.0, most / (math.sqrt(dot(rubbed, rubbed)) + 1e-15)))
            impulse = add(
                add(rubbed, part(contacts, at, _RUBBED), -1.0), normal, pressed - contacts[at, PRESSED]
            )
            _kick(velocities, mobility, one, arm, impulse)
            _kick(velocities, mobility, other, other_arm, scaled(impulse, -1.0))
            contacts[at, PRESSED] = pressed
            put(contacts, at, _RUBBED, rubbed)
            largest = max(largest, math.sqrt(dot(impulse, impulse)) * contacts[at, _EASE])
        if largest < 2e-4:
            break
