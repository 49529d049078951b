"""Probes any dynamics function for its inertia and its friction, without a trajectory."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kinema4d_ros.geometry.transforms import Array

Dynamics = Callable[[Array, Array, Array], Array]
"""Returns accelerations [D] from positions, velocities and efforts, each [D]."""


@dataclass(frozen=True, eq=False)
class Response:
    """Holds each joint's acceleration [D] for a unit effort, whose inverse is the effective `inertia`."""

    gain: Array

    @property
    def inertia(self) -> Array:
        """Return the inertia (kg m^2 or kg). It is negative where the model takes the input the wrong way."""
        return np.divide(1, self.gain, out=np.full(len(self.gain), np.inf), where=self.gain != 0)


def effective_inertia(dynamics: Dynamics, positions: Array) -> Response:
    """Return the response to +1 and -1 N m at rest. Gravity cancels in the difference."""
    rest = np.zeros(len(positions))
    differences = [
        dynamics(positions, rest, effort) - dynamics(positions, rest, -effort) for effort in np.eye(len(rest))
    ]
    return Response(np.diag(differences) / 2)


def velocity_reversal(dynamics: Dynamics, positions: Array, velocities: Array) -> Array:
    """Return the deceleration [D] that friction gives: the part that changes sign with the velocity.

    Gravity and the centrifugal terms do not, so a model without friction gives zero.
    """
    idle = np.zeros(len(positions))
    return (dynamics(positions, -velocities, idle) - dynamics(positions, velocities, idle)) / 2
