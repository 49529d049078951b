"""A rigid-body step of the forms. The network takes it as a hint, and learns where it is wrong."""

import math

import numpy as np

from kinema4d_ros.geometry.compiled import kernel
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.geometry.vectors import (
    Vector,
    add,
    cross,
    dot,
    gap,
    part,
    put,
    rotate,
    scaled,
)
from kinema4d_ros.models.compact import impulses
from kinema4d_ros.models.compact.setting import (
    HOLLOW,
    STEP,
    Setting,
)
from kinema4d_ros.models.compact.touching import find_contacts
from kinema4d_ros.perception.forms import sizes_of

GRAVITY = 9.81  # m/s^2
FRICTIONS = (0.32, 0.5, 0.7)
"""The coefficients that an object's hint assumes, unless the model is fine-tuned to others."""

_ROBOT_FRICTION = 0.3  # a slippery table does not make the gripper slippery
_SUBSTEPS = 16
_SPAN = STEP / _SUBSTEPS
_ROLLING, _TWISTING = 0.0004, 0.001  # m of lever that resists a roll, and a spin on the spot
_CREEP = 4.0  # rad/s at a friction of one; a slower roll meets less and less resistance
_MOST_CONTACTS = 200
_NONE = (0.0, 0.0, 0.0)


@kernel
def coast(setting: Setting, poses: Array, velocities: Array, friction: Array, steps: Array) -> None:
    """Advance B arrangements by one STEP, in place.

    `poses` is [B, K, 4, 4], `velocities` [B, K, 6] (m/s, rad/s) and `friction` [B, K]; `steps` [B]
    indexes time. An object stays exactly where it is until something reaches it.
    """
    count = poses.shape[1]
    links, simplex = np.empty((_SUBSTEPS + 1, *setting.track.shape[1:])), np.empty((4, 6))
    contacts, earlier = np.empty((2, _MOST_CONTACTS, impulses.CONTACT_SIZE))
    speeds, mobility = np.zeros((count + 1, 6)), np.zeros((count + 1, 10))
    for batch in range(len(poses)):
        pose, awake, used = poses[batch], np.zeros(count, np.bool_), 0
        speeds[:count] = velocities[batch]
        if not batch or steps[batch] != steps[batch - 1]:
            for substep in range(_SUBSTEPS + 1):
                at = min(2 * (steps[batch] + substep / _SUBSTEPS), len(setting.track) - 1)
                early, late = setting.track[int(at)], setting.track[math.ceil(at)]
                links[substep] = early + (at - int(at)) * (late - early)
        for substep in range(_SUBSTEPS):
            contacts, earlier, kept = earlier, contacts, used
            used = find_contacts(setting, pose, speeds, awake, links[substep:], _SPAN, contacts, simplex)
            moving = [k for k in range(count) if awake[k]]
            for k in moving:
                _set_mobility(setting, k, pose[k], mobility)
            for at in range(used):
                one, other = int(contacts[at, impulses.FIRST]), int(contacts[at, impulses.SECOND])
                driven = gap(part(contacts, at, impulses.DRIVEN), _NONE) > 0
                theirs = friction[batch, other] if other < count else _ROBOT_FRICTION * driven
                contacts[at, impulses.FRICTION] = max(friction[batch, one], theirs)
            impulses.prepare(contacts[:used], speeds, mobility, _SPAN)
            for k in moving:
                speeds[k, 2] -= GRAVITY * _SPAN
                _precess(speeds, mobility, k)
            impulses.resolve(contacts[:used], earlier[:kept], speeds, mobility)
            for k in moving:
                _resist_rolling(contacts[:used], speeds, mobility, k, friction[batch, k])
                rotate(pose[k], scaled(part(speeds, k, 3), _SPAN))
                for axis in range(3):
                    pose[k, axis, 3] += speeds[k, axis] * _SPAN
        velocities[batch] = speeds[:count]


@kernel
def _precess(speeds: Array, mobility: Array, k: int) -> None:
    """The gyroscopic torque, in a step that adds no energy."""
    spin = part(speeds, k, 3)
    momentum = _momentum(mobility, k, spin)
    later = add(spin, impulses.spin_from(mobility, k, cross(spin, momentum)), -_SPAN)
    share = abs(dot(spin, momentum)) / (abs(dot(later, _momentum(mobility, k, later))) + 1e-30)
    put(speeds, k, 3, scaled(later, min(math.sqrt(share), 1.0)))


@kernel
def _momentum(mobility: Array, k: int, spin: Vector) -> Vector:
    x, y, z = part(mobility, k, 1), part(mobility, k, 4), part(mobility, k, 7)
    adjugate = add(add(scaled(cross(y, z), spin[0]), cross(z, x), spin[1]), cross(x, y), spin[2])
    return scaled(adjugate, 1 / dot(x, cross(y, z)))


@kernel
def _set_mobility(setting: Setting, k: int, pose: Array, mobility: Array) -> None:
    """All objects are taken to be of one material."""
    is_round, half_x, half_y, bottom, shoulder, top, _, _ = sizes_of(setting.sizes, k)
    length, hollow = (shoulder + 0.5 * (top - shoulder)) - bottom, setting.traits[k, HOLLOW]
    mass = 2000 * half_x * half_y * length * (0.79 if is_round else 1.0) * (0.3 if hollow else 1.0)
    spread = 0.4 if hollow else 0.25 if is_round else 1 / 3
    x, y, z = spread * half_x**2, spread * half_y**2, length**2 / 12
    mobility[k, 0] = 1 / mass
    for i in range(3):
        for j in range(3):
            along = pose[i, 0] * pose[j, 0] / (y + z) + pose[i, 1] * pose[j, 1] / (x + z)
            mobility[k, 1 + 3 * i + j] = (along + pose[i, 2] * pose[j, 2] / (x + y)) / mass


@kernel
def _resist_rolling(contacts: Array, speeds: Array, mobility: Array, k: int, friction: float) -> None:
    load, spin = 0.0, part(speeds, k, 3)
    for at in range(len(contacts)):
        if contacts[at, impulses.FIRST] == k:
            load += dot(part(contacts, at, impulses.IMPULSE), part(contacts, at, impulses.NORMAL))
    stretch = _TWISTING / _ROLLING
    rate = max(gap((spin[0], spin[1], stretch * spin[2]), _NONE), _CREEP * friction**2)
    torque = scaled((spin[0], spin[1], stretch**2 * spin[2]), _ROLLING * load / rate)
    change = impulses.spin_from(mobility, k, torque)
    put(speeds, k, 3, add(spin, change, -min(1.0, gap(spin, _NONE) / (gap(change, _NONE) + 1e-12))))
