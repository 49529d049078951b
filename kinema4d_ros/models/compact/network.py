"""The network: one object's next twist, as a gate, a mean, and flow matching on the residual."""

from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn import functional

from kinema4d_ros.core.atomic import atomic_path
from kinema4d_ros.core.errors import InputError
from kinema4d_ros.models.compact.features import NEIGHBOUR_SHAPE, OBJECT_SHAPE, ROBOT_SHAPE, STATE_SIZE
from kinema4d_ros.models.compact.mechanics import FRICTIONS

FORMAT = "kinema4d.compact/2"
WEIGHTS_NAME = "compact.safetensors"
_WIDTH, _FLOW_WIDTH, _FLOW_STEPS = 256, 128, 4


class _PointNet(nn.Module):
    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.point, self.context = nn.Linear(inputs, hidden), nn.Linear(STATE_SIZE, hidden, bias=False)
        self.out = nn.Linear(hidden, outputs)

    def forward(self, points: Tensor, state: Tensor) -> Tensor:
        hidden = (self.point(points) + self.context(state)[:, None]).relu_()
        return torch.cat([self.out(hidden).max(dim=1).values, hidden.mean(dim=1)], dim=1)


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width)
        )

    def forward(self, values: Tensor) -> Tensor:
        return values + self.layers(values)


class StepNetwork(nn.Module):
    """Takes the four tensors of `Features`; twists are in the units of `features.encode`.

    `frictions` are the coefficients that its hints assume.
    """

    def __init__(self) -> None:
        super().__init__()
        self.frictions: tuple[float, ...] = FRICTIONS
        self.robot = _PointNet(ROBOT_SHAPE[1], 64, 96)
        self.own = _PointNet(OBJECT_SHAPE[1], 48, 64)
        self.neighbours = _PointNet(NEIGHBOUR_SHAPE[1], 32, 48)
        # The nearest robot point also goes in directly: it is usually the contact.
        inputs = 160 + 112 + 80 + STATE_SIZE + ROBOT_SHAPE[1]
        self.trunk = nn.Sequential(
            nn.Linear(inputs, _WIDTH), *(_Block(_WIDTH) for _ in range(3)), nn.LayerNorm(_WIDTH)
        )
        self.heads = nn.Linear(_WIDTH, 1 + 6 + 6 + _FLOW_WIDTH)
        self.flow_input = nn.Linear(6 + 2, _FLOW_WIDTH)
        self.flow = nn.Sequential(_Block(_FLOW_WIDTH), _Block(_FLOW_WIDTH), nn.Linear(_FLOW_WIDTH, 6))

    def forward(
        self, robot: Tensor, own: Tensor, neighbours: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The logit of moving [N], the mean and spread of the twist [N, 6], and the flow's condition."""
        parts = self.robot(robot, state), self.own(own, state), self.neighbours(neighbours, state)
        heads = self.heads(self.trunk(torch.cat([*parts, state, robot[:, 0]], dim=1)))
        gate, mean, spread, condition = heads.split([1, 6, 6, _FLOW_WIDTH], dim=1)
        return gate[:, 0], mean, functional.softplus(spread) + 0.01, condition

    def velocity(self, residual: Tensor, time: Tensor, condition: Tensor) -> Tensor:
        """The flow that carries noise (time 0) to the standardised residual (time 1)."""
        inputs = torch.cat([residual, 2 * time - 1, torch.cos(torch.pi * 2 * time)], dim=1)
        velocity: Tensor = self.flow(self.flow_input(inputs) + condition)
        return velocity

    def losses(
        self, features: list[Tensor], twist: Tensor, moves: Tensor, noise: Tensor, time: Tensor
    ) -> dict[str, Tensor]:
        """The training terms, summed over the rows. Only objects that move teach the twist.

        `moves` [N] is 0 or 1, `noise` [N, 6] is Gaussian, and `time` [N, 1] is uniform from 0 to 1.
        """
        gate, *heads = self(*features)
        mean, spread, condition, twist, noise, time = (
            part[moves > 0] for part in (*heads, twist, noise, time)
        )
        error = twist - mean
        residual = (error / spread).detach().clamp(-8, 8)
        velocity = self.velocity(torch.lerp(noise, residual, time), time, condition)
        return {
            "gate": functional.binary_cross_entropy_with_logits(gate, moves, reduction="sum"),
            "mean": 3 * functional.smooth_l1_loss(mean, twist, beta=0.05, reduction="sum") / 6,
            "spread": 0.2 * (error.detach().abs() / spread + spread.log()).sum() / 6,
            "flow": 0.3 * (velocity - (residual - noise)).square().sum() / 6,
        }

    @torch.inference_mode()
    def sample(self, features: list[Tensor], noise: Tensor) -> tuple[Tensor, Tensor]:
        """The probability of moving [N], and a twist [N, 6] drawn from Gaussian `noise` [N, 6]."""
        gate, mean, spread, condition = self(*features)
        residual = noise
        for step in range(_FLOW_STEPS):
            time = torch.full((len(noise), 1), step / _FLOW_STEPS)
            residual = residual + self.velocity(residual, time, condition) / _FLOW_STEPS
        return gate.sigmoid(), mean + spread * residual


def idle_network() -> StepNetwork:
    """One that always lets an object move and corrects nothing, so that the rigid-body step alone
    predicts."""
    network = StepNetwork()
    with torch.no_grad():
        network.heads.weight.zero_()
        network.heads.bias[:13] = torch.tensor([30.0] + [0.0] * 6 + [-30.0] * 6)
    return network


def save_network(network: StepNetwork, folder: Path, notes: dict[str, str]) -> None:
    """Write the weights into `folder`, with `notes` as metadata."""
    with atomic_path(folder / WEIGHTS_NAME) as scratch:
        own = {"format": FORMAT, "frictions": " ".join(map(str, network.frictions))}
        scratch.write_bytes(save(network.state_dict(), notes | own))


def load_network(folder: Path) -> StepNetwork:
    """The network saved in `folder`, ready to sample."""
    path, network = folder / WEIGHTS_NAME, StepNetwork()
    try:
        with safe_open(path, "pt") as file:
            if (found := (file.metadata() or {}).get("format")) != FORMAT:
                raise InputError(f"{path} has the format {found}, not {FORMAT}: upgrade, or retrain.")
            network.load_state_dict({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
            network.frictions = tuple(map(float, file.metadata().get("frictions", "").split())) or FRICTIONS
    except (OSError, SafetensorError, RuntimeError, ValueError) as error:
        raise InputError(f"Cannot load the weights {path} ({error}): train or copy them again.") from error
    if not all(weights.isfinite().all() for weights in network.parameters()):
        raise InputError(f"The weights {path} hold NaN or infinity: train or copy them again.")
    if not all(0 < friction < 10 for friction in network.frictions):
        raise InputError(f"The weights {path} give a friction that is not from 0 to 10: train them again.")
    return network.eval()
