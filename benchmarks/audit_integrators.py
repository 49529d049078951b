"""Trains a small state model of a four-bar through Euler steps and through RK4 steps, and audits both."""

import argparse
import json
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from kinema4d_ros.audit.mechanisms.criteria import audit
from kinema4d_ros.audit.mechanisms.derivatives import fit_smoothing_spline
from kinema4d_ros.audit.mechanisms.families import generate
from kinema4d_ros.audit.mechanisms.mechanism import Mechanism
from kinema4d_ros.audit.mechanisms.projection import project
from kinema4d_ros.audit.mechanisms.scores import CRITERIA
from kinema4d_ros.audit.mechanisms.tracks import Tracks
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.sim.references import reference_tracks

STEP, CLEARANCE_RANGE_M = 1 / 30, 6  # s, and steps in a training rollout
Slope = Callable[[Tensor, Tensor], Tensor]


def euler(slope: Slope, state: Tensor, efforts: Tensor) -> Tensor:
    """One step of states [B, 2], under efforts [B, 3] at its start, middle and end."""
    return state + STEP * slope(state, efforts[:, 0])


def rk4(slope: Slope, state: Tensor, efforts: Tensor) -> Tensor:
    """Likewise."""
    first = slope(state, efforts[:, 0])
    second = slope(state + STEP / 2 * first, efforts[:, 1])
    third = slope(state + STEP / 2 * second, efforts[:, 1])
    return state + STEP / 6 * (first + 2 * second + 2 * third + slope(state + STEP * third, efforts[:, 2]))


def crank_states(mechanism: Mechanism, tracks: Tracks) -> tuple[Array, Array]:
    """The crank's angle and speed [T, 2] every STEP, from tracks at twice that rate, and the
    efforts [T - 1, 3]."""
    path = project(mechanism, mechanism.markers(tracks.links, tracks.local_points), tracks.points)
    curve, effort = fit_smoothing_spline(tracks.times, path[:, :1]), np.ravel(tracks.effort)
    states = np.hstack([curve(tracks.times[::2], order) for order in (0, 1)])
    return states, np.column_stack([effort[:-2:2], effort[1::2], effort[2::2]])


def assembled(mechanism: Mechanism, angles: Array, start: Array) -> Array:
    """Positions [T, J] that close the loop at each crank angle."""
    path, positions = [], start.copy()
    for angle in angles:
        positions[0] = angle
        for _ in range(6):
            gap, slope = mechanism.closure(positions)
            positions[1:] -= np.linalg.lstsq(slope[:, 1:], gap, rcond=None)[0]
        path.append(positions.copy())
    return np.array(path)


def trained(
    integrate: Callable[..., Tensor], states: Tensor, efforts: Tensor, steps: int
) -> Callable[..., Tensor]:
    """A function from a start [B, 2] and efforts [B, T, 3] to the states [B, T + 1, 2]."""
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(4, 64), nn.SiLU(), nn.Linear(64, 64), nn.SiLU(), nn.Linear(64, 1))

    def slope(state: Tensor, effort: Tensor) -> Tensor:
        angle, speed = state.T
        inputs = torch.stack([angle.sin(), angle.cos(), speed / 2, effort * 5], dim=1)
        return torch.stack([speed, 5 * network(inputs)[:, 0]], dim=1)

    def roll_out(start: Tensor, applied: Tensor) -> Tensor:
        path = [start]
        for effort in applied.unbind(1):
            path.append(integrate(slope, path[-1], effort))
        return torch.stack(path, dim=1)

    optimizer = torch.optim.Adam(network.parameters(), 5e-3)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = 5e-3 * (1 - step / steps)
        run = torch.randint(len(states), (64, 1))
        at = torch.randint(efforts.shape[1] - CLEARANCE_RANGE_M + 1, (64, 1)) + torch.arange(
            CLEARANCE_RANGE_M + 1
        )
        miss = roll_out(states[run, at][:, 0], efforts[run, at[:, :-1]]) - states[run, at]
        optimizer.zero_grad()
        (miss * torch.tensor([1.0, 0.2])).square().mean().backward()
        optimizer.step()
    return roll_out


def main() -> None:
    """Print the mean scores over held-out runs as JSON."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", type=int, default=16, help="runs of two seconds")
    parser.add_argument("--test", type=int, default=8)
    parser.add_argument("--steps", type=int, default=1500)
    given = parser.parse_args()
    torch.set_num_threads(1)
    mechanism = generate("crank_rocker", "friction")
    runs = [reference_tracks(mechanism, seed) for seed in range(given.train + given.test)]
    columns = zip(*(crank_states(mechanism, run) for run in runs), strict=True)
    states, efforts = (torch.tensor(np.array(column), dtype=torch.float32) for column in columns)
    markers, figures = mechanism.markers(runs[0].links, runs[0].local_points), {}
    for integrate in (euler, rk4):
        roll_out, found = trained(integrate, states[: given.train], efforts[: given.train], given.steps), []
        predicted = roll_out(states[given.train :, 0], efforts[given.train :]).detach().numpy()
        for run, angles in zip(runs[given.train :], predicted[..., 0], strict=True):
            path = assembled(mechanism, angles, project(mechanism, markers, run.points[:1])[0])
            halved = {name: getattr(run, name)[::2] for name in ("times", "effort", "reference")}
            native = audit(
                mechanism, replace(run, points=mechanism.place(path, markers), **halved), False
            ).native
            found.append([native[name].score() or 0.0 for name in CRITERIA])
        figures[integrate.__name__] = {
            "s_comp": np.mean(found),
            **dict(zip(CRITERIA, np.mean(found, axis=0), strict=True)),
        }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
