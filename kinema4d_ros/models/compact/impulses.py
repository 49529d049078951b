"""Compliant frictional contact between rigid bodies, by sequential impulses on the friction cone.

Each contact is a stiff, critically damped spring (Todorov 2014, "Convex and analytically-invertible
dynamics with contacts and constraints"). Rigid contact stops objects dead, and so misses falls.

Bodies are rows of `velocities` [K + 1, 6] (m/s, rad/s) and `mobility` [K + 1, 10] (the inverses of
mass and of inertia, in the support's frame). The last body is the world, which nothing moves.
"""

import math

from kinema4d_ros.geometry.compiled import kernel
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.geometry.vectors import Vector, add, cross, dot, gap, normalised, part, put, row, scaled

# Columns of a contact: its two bodies, and the arm from each centre; the normal, which pushes the
# first; the velocity of a robot's point; the gap, which is negative; and the friction.
FIRST, SECOND, ARM, OTHER_ARM, NORMAL, DRIVEN, GAP, FRICTION = 0, 1, 2, 5, 8, 11, 14, 15
# What the solver keeps: the impulse, the velocity that it aims at, and three responses to an impulse.
IMPULSE, _WANTED, _ALONG, _ACROSS, _YIELD, CONTACT_SIZE = 16, 19, 22, 23, 24, 25

_SWEEPS = 16
_SETTLING = 0.0114  # s, the spring's time constant; it needs about two substeps
_SOFTNESS = 0.09  # how much a contact yields, over how much its bodies do
_DEEPEST = 0.003  # m; a deeper overlap is mostly an error in the shape, and must not throw things
_SAME_PLACE = 0.003  # m


@kernel
def spin_from(mobility: Array, body: int, torque: Vector) -> Vector:
    """The change of spin that an angular impulse gives a body."""
    x, y, z = part(mobility, body, 1), part(mobility, body, 4), part(mobility, body, 7)
    return dot(x, torque), dot(y, torque), dot(z, torque)


@kernel
def _ease(contacts: Array, at: int, mobility: Array, way: Vector) -> float:
    """The speed at which a unit impulse parts the two bodies."""
    ease = 0.0
    for body, column in ((int(contacts[at, FIRST]), ARM), (int(contacts[at, SECOND]), OTHER_ARM)):
        lever = cross(part(contacts, at, column), way)
        ease += mobility[body, 0] + dot(lever, spin_from(mobility, body, lever))
    return ease


@kernel
def _slip(contacts: Array, at: int, velocities: Array) -> Vector:
    """The velocity of the first body's point, from the second's."""
    one, other = int(contacts[at, FIRST]), int(contacts[at, SECOND])
    own = add(row(velocities, one), cross(part(velocities, one, 3), part(contacts, at, ARM)), 1.0)
    theirs = add(
        row(velocities, other), cross(part(velocities, other, 3), part(contacts, at, OTHER_ARM)), 1.0
    )
    return add(add(own, theirs, -1.0), part(contacts, at, DRIVEN), -1.0)


@kernel
def _kick(contacts: Array, at: int, velocities: Array, mobility: Array, impulse: Vector) -> None:
    put(contacts, at, IMPULSE, add(part(contacts, at, IMPULSE), impulse, 1.0))
    for side, column, sign in ((FIRST, ARM, 1.0), (SECOND, OTHER_ARM, -1.0)):
        body = int(contacts[at, side])
        if mobility[body, 0]:
            put(velocities, body, 0, add(row(velocities, body), impulse, sign * mobility[body, 0]))
            spin = spin_from(mobility, body, cross(part(contacts, at, column), impulse))
            put(velocities, body, 3, add(part(velocities, body, 3), spin, sign))


@kernel
def prepare(contacts: Array, velocities: Array, mobility: Array, span: float) -> None:
    """Set what each spring aims at after `span` (s), from the velocities before gravity acts."""
    for at in range(len(contacts)):
        normal, depth = part(contacts, at, NORMAL), min(-contacts[at, GAP], _DEEPEST)
        damped = scaled(_slip(contacts, at, velocities), max(1 - 2 * span / _SETTLING, 0.0))
        put(contacts, at, _WANTED, add(damped, normal, span * depth / _SETTLING**2))
        put(contacts, at, IMPULSE, (0.0, 0.0, 0.0))
        soft = _SOFTNESS * (mobility[int(contacts[at, FIRST]), 0] + mobility[int(contacts[at, SECOND]), 0])
        aside = normalised(cross(normal, (0.0, 0.0, 1.0) if abs(normal[2]) < 0.9 else (1.0, 0.0, 0.0)))
        across = max(
            _ease(contacts, at, mobility, aside), _ease(contacts, at, mobility, cross(normal, aside))
        )
        contacts[at, _ALONG] = _ease(contacts, at, mobility, normal) + soft
        contacts[at, _ACROSS], contacts[at, _YIELD] = across + soft, soft


@kernel
def resolve(contacts: Array, earlier: Array, velocities: Array, mobility: Array) -> None:
    """Change `velocities` by the impulses of prepared `contacts`, starting from the `earlier` substep's."""
    for old in range(len(earlier)):
        for at in range(len(contacts)):
            pair = contacts[at, FIRST] == earlier[old, FIRST] and contacts[at, SECOND] == earlier[old, SECOND]
            if pair and gap(part(contacts, at, ARM), part(earlier, old, ARM)) < _SAME_PLACE:
                _kick(contacts, at, velocities, mobility, part(earlier, old, IMPULSE))
                break
    for _ in range(_SWEEPS):
        largest = 0.0
        for at in range(len(contacts)):
            normal, impulse = part(contacts, at, NORMAL), part(contacts, at, IMPULSE)
            along, across, friction = contacts[at, _ALONG], contacts[at, _ACROSS], contacts[at, FRICTION]
            miss = add(_slip(contacts, at, velocities), part(contacts, at, _WANTED), -1.0)
            miss = add(miss, impulse, contacts[at, _YIELD])
            pressed = dot(impulse, normal) - dot(miss, normal) / along
            rubbed = add(impulse, miss, -1 / across)
            rubbed = add(rubbed, normal, -dot(rubbed, normal))
            size = math.sqrt(dot(rubbed, rubbed))
            if size > friction * pressed:  # the nearest point of the cone
                pressed = max(along * pressed + friction * across * size, 0.0) / (
                    along + friction**2 * across
                )
                rubbed = scaled(rubbed, friction * pressed / (size + 1e-20))
            change = add(add(rubbed, normal, pressed), impulse, -1.0)
            _kick(contacts, at, velocities, mobility, change)
            largest = max(largest, math.sqrt(dot(change, change)) * along)
        if largest < 1e-4:
            break
