"""Integrates reference motions of a mechanism in MuJoCo, independently of the audit's dynamics."""

import mujoco
import numpy as np

from kinema4d_ros.audit.mechanisms.mechanism import COULOMB_VELOCITY_SCALE, Mechanism
from kinema4d_ros.audit.mechanisms.tracks import Tracks
from kinema4d_ros.geometry.transforms import Array

_TIMESTEP_S = 1 / 12_000
_SETTLING_TIME_S = 0.4  # before the first sample, for the servos to take up the weight
_MARKERS_M = 0.05 * np.eye(4, 3, -1)  # the tracked points on each link


def reference_tracks(
    mechanism: Mechanism, seed: int = 0, rate: float = 60.0, seconds: float = 2.0, size: float = 1.0
) -> Tracks:
    """Simulate a mechanism, and sample points on its links at `rate` (Hz).

    A planar mechanism is driven by a sinusoidal torque, and a spatial one follows sinusoids under PD control.
    The torque scales with the fourth power of `size`, as that of the mechanism's weight does.
    """
    model = _model(mechanism)
    state, rng = mujoco.MjData(model), np.random.default_rng(seed)
    dofs = np.array([model.joint(name).dofadr[0] for name in mechanism.joint_names])
    driven, joints = dofs[mechanism.actuated], mechanism.kinematics.joints
    coulomb = np.zeros(model.nv)
    coulomb[dofs] = [joint.friction for joint in joints]
    frequency, share = rng.uniform(3.0, 5.0, len(driven)), rng.uniform(0.7, 1.0, len(driven))
    amplitude, stiffness, damping = (
        (0.03, 3000, 100) if joints[mechanism.actuated[0]].kind == "prismatic" else (0.3, 30, 2)
    )
    links = [name for name in mechanism.link_names[1:] for _ in _MARKERS_M]
    bodies = [model.body(name).id for name in links]
    local = np.tile(_MARKERS_M, (len(links) // len(_MARKERS_M), 1))
    stride, first, rows = round(1 / rate / _TIMESTEP_S), round(_SETTLING_TIME_S / _TIMESTEP_S), []
    for step in range(first + round(seconds / _TIMESTEP_S) + 1):
        wave = share * np.sin(frequency * step * _TIMESTEP_S)
        effort = 0.3 * size**4 * share * np.cos(frequency * step * _TIMESTEP_S)
        if mechanism.targets == "spatial":
            effort = stiffness * (amplitude * wave - state.qpos[driven]) - damping * state.qvel[driven]
        state.qfrc_applied = -coulomb * np.tanh(state.qvel / COULOMB_VELOCITY_SCALE)
        state.qfrc_applied[driven] += effort
        mujoco.mj_step(model, state)  # it leaves the bodies' poses as they were before the step
        if step >= first and (step - first) % stride == 0:
            points = state.xpos[bodies] + (state.xmat[bodies].reshape(-1, 3, 3) @ local[..., None])[..., 0]
            rows.append(((step - first) * _TIMESTEP_S, points, effort))
    times, points, efforts = map(np.array, zip(*rows, strict=True))
    names = tuple(mechanism.joint_names[index] for index in mechanism.actuated)
    return Tracks(times, points, tuple(links), local, efforts, names, points)


def forward_dynamics(mechanism: Mechanism, positions: Array, velocities: Array, efforts: Array) -> Array:
    """Return MuJoCo's accelerations [J] of the whole tree, for a state [J] that keeps the loops closed."""
    model = _model(mechanism)
    state, dofs = mujoco.MjData(model), [model.joint(name).dofadr[0] for name in mechanism.joint_names]
    coulomb = np.array([joint.friction for joint in mechanism.kinematics.joints])
    state.qpos[dofs], state.qvel[dofs] = positions, velocities
    state.qfrc_applied[dofs] = efforts - coulomb * np.tanh(velocities / COULOMB_VELOCITY_SCALE)
    mujoco.mj_forward(model, state)
    return np.array(state.qacc[dofs])


def _model(mechanism: Mechanism) -> mujoco.MjModel:
    """Build the model with MuJoCo's own URDF reader.

    Its dry friction sticks, so the mechanism's smooth law takes its place.
    """
    settings = '<mujoco><compiler fusestatic="false" discardvisual="true"/></mujoco></robot>'
    spec = mujoco.MjSpec.from_string(mechanism.urdf.replace("</robot>", settings))
    for loop in mechanism.declared.get("loops", ()):
        tie = spec.add_equality(type=mujoco.mjtEq.mjEQ_CONNECT, objtype=mujoco.mjtObj.mjOBJ_BODY)
        tie.name1, tie.name2, tie.data[:3] = loop["link1"], loop["link2"], loop["point1"]
        tie.solref, tie.solimp[:2] = (4 * _TIMESTEP_S, 1), 0.9999
    model = spec.compile()
    model.dof_frictionloss[:], model.jnt_limited[:] = 0, 0
    model.opt.timestep, model.opt.integrator = _TIMESTEP_S, mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    return model
