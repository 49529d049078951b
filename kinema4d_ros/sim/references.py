"""Reference motions of a mechanism, integrated by MuJoCo and so independent of the audit's dynamics."""

import mujoco
import numpy as np

from kinema4d_ros.audit.mechanisms.mechanism import STICKING, Mechanism
from kinema4d_ros.audit.mechanisms.tracks import Tracks
from kinema4d_ros.geometry.transforms import Array

_STEP = 1 / 12_000  # s
_SETTLING = 0.4  # s before the first sample, in which the servos take up the weight
_CORNERS = 0.05 * np.eye(4, 3, -1)  # m, the tracked points on each link


def reference_tracks(
    mechanism: Mechanism, seed: int = 0, rate: float = 60.0, seconds: float = 2.0, size: float = 1.0
) -> Tracks:
    """A planar mechanism is driven by a wavy torque, and a spatial one servoed along waves. `rate` is Hz.

    The torque goes with the fourth power of the `size`, as that of the mechanism's weight does.
    """
    model = _model(mechanism)
    state, rng = mujoco.MjData(model), np.random.default_rng(seed)
    slots = np.array([model.joint(name).dofadr[0] for name in mechanism.joint_names])
    driven, joints = slots[mechanism.actuated], mechanism.kinematics.joints
    coulomb = np.zeros(model.nv)
    coulomb[slots] = [joint.friction for joint in joints]
    pace, share = rng.uniform(3.0, 5.0, len(driven)), rng.uniform(0.7, 1.0, len(driven))
    reach, spring, damper = (
        (0.03, 3000, 100) if joints[mechanism.actuated[0]].kind == "prismatic" else (0.3, 30, 2)
    )
    links = [name for name in mechanism.link_names[1:] for _ in _CORNERS]
    bodies, local = (
        [model.body(name).id for name in links],
        np.tile(_CORNERS, (len(links) // len(_CORNERS), 1)),
    )
    every, first, rows = round(1 / rate / _STEP), round(_SETTLING / _STEP), []
    for step in range(first + round(seconds / _STEP) + 1):
        wave = share * np.sin(pace * step * _STEP)
        effort = 0.3 * size**4 * share * np.cos(pace * step * _STEP)
        if mechanism.targets == "spatial":
            effort = spring * (reach * wave - state.qpos[driven]) - damper * state.qvel[driven]
        state.qfrc_applied = -coulomb * np.tanh(state.qvel / STICKING)
        state.qfrc_applied[driven] += effort
        mujoco.mj_step(model, state)  # it leaves the bodies' poses as they were before the step
        if step >= first and (step - first) % every == 0:
            points = state.xpos[bodies] + (state.xmat[bodies].reshape(-1, 3, 3) @ local[..., None])[..., 0]
            rows.append(((step - first) * _STEP, points, effort))
    times, points, efforts = map(np.array, zip(*rows, strict=True))
    names = tuple(mechanism.joint_names[index] for index in mechanism.actuated)
    return Tracks(times, points, tuple(links), local, efforts, names, points)


def forward_dynamics(mechanism: Mechanism, positions: Array, velocities: Array, efforts: Array) -> Array:
    """MuJoCo's accelerations [J] of the whole tree, for a state [J] that keeps the loops closed."""
    model = _model(mechanism)
    state, slots = mujoco.MjData(model), [model.joint(name).dofadr[0] for name in mechanism.joint_names]
    coulomb = np.array([joint.friction for joint in mechanism.kinematics.joints])
    state.qpos[slots], state.qvel[slots] = positions, velocities
    state.qfrc_applied[slots] = efforts - coulomb * np.tanh(velocities / STICKING)
    mujoco.mj_forward(model, state)
    return np.array(state.qacc[slots])


def _model(mechanism: Mechanism) -> mujoco.MjModel:
    """MuJoCo reads the URDF itself.

    Its dry friction sticks, so the mechanism's smooth law takes its place.
    """
    settings = '<mujoco><compiler fusestatic="false" discardvisual="true"/></mujoco></robot>'
    spec = mujoco.MjSpec.from_string(mechanism.urdf.replace("</robot>", settings))
    for loop in mechanism.declared.get("loops", ()):
        tie = spec.add_equality(type=mujoco.mjtEq.mjEQ_CONNECT, objtype=mujoco.mjtObj.mjOBJ_BODY)
        tie.name1, tie.name2, tie.data[:3] = loop["link1"], loop["link2"], loop["point1"]
        tie.solref, tie.solimp[:2] = (4 * _STEP, 1), 0.9999
    model = spec.compile()
    model.dof_frictionloss[:], model.jnt_limited[:] = 0, 0
    model.opt.timestep, model.opt.integrator = _STEP, mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    return model
