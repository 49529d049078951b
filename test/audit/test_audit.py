import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.interpolate import CubicSpline

from kinema4d_ros.audit.mechanisms.criteria import audit
from kinema4d_ros.audit.mechanisms.derivatives import fit_smoothing_spline
from kinema4d_ros.audit.mechanisms.families import FAMILIES, generate
from kinema4d_ros.audit.mechanisms.mechanism import Mechanism
from kinema4d_ros.audit.mechanisms.probes import effective_inertia, velocity_reversal
from kinema4d_ros.audit.mechanisms.projection import project
from kinema4d_ros.audit.mechanisms.scores import Criterion, s_comp, summary
from kinema4d_ros.audit.mechanisms.tracks import Tracks
from kinema4d_ros.formats.audits import write_tracks
from kinema4d_ros.sim.references import forward_dynamics, reference_tracks


@cache
def true(family, condition="friction"):
    return generate(family, condition), reference_tracks(generate(family, condition))


def failing(criteria):
    """Capitals fail, and small letters were not measured."""
    return "".join(
        name if one.ratio() else name.lower()
        for name, one in criteria.items()
        if one.ratio() is None or one.ratio() > 1
    )


def thinned(tracks, every):
    return replace(
        tracks,
        **{name: getattr(tracks, name)[::every] for name in ("times", "points", "effort", "reference")},
    )


@pytest.mark.parametrize(("scores", "mean"), [((6.98, 0.48, 8.44), 52.65), ((29.93, 0.58, 55.29), 64.30)])
def test_the_papers_worked_examples(scores, mean):
    residuals = np.sqrt(100 / np.array([100, 100, 100, *scores]) - 1)
    criteria = {
        name: Criterion(2 * residual, 2.0) for name, residual in zip("GVAFEP", residuals, strict=True)
    }
    assert s_comp(criteria) == pytest.approx(mean, abs=0.005)
    assert s_comp(criteria, 0.5) < mean < s_comp(criteria, 2)
    partly = summary(dict.fromkeys("GVAFE", Criterion(0.0, 1.0)) | {"P": Criterion(why_not="none")})
    assert (partly["s_comp"], partly["coverage"], partly["joint_pass"]) == (500 / 6, 5 / 6, False)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.lengthy
def test_a_reference_passes_also_at_30_hz_and_a_faster_replay_fails_effort(family):
    mechanism, tracks = true(family)
    assert failing(audit(mechanism, tracks, False).native) == ""
    tracks = thinned(tracks, 2)
    assert failing(audit(mechanism, tracks, False).native) == ""
    hurried = failing(audit(mechanism, replace(tracks, times=tracks.times / 1.5), False).native)
    assert hurried.startswith("F"), hurried


@pytest.mark.lengthy
def test_a_long_link_dropped_friction_and_an_offset_each_fail_their_criterion():
    mechanism, tracks = true("crank_rocker")
    joint = next(joint for joint in mechanism.description.joints if joint.name == "rocker")
    old, new = (
        " ".join(f"{scale * value:.12g}" for value in joint.parent_T_joint[:3, 3]) for scale in (1, 1.02)
    )
    stretched = Mechanism(
        mechanism.urdf.replace(f'<origin xyz="{old}"/>', f'<origin xyz="{new}"/>'), mechanism.declared
    )
    markers = stretched.markers(tracks.links, tracks.local_points)
    points = stretched.place(project(stretched, markers, tracks.points), markers)
    result = audit(mechanism, replace(tracks, points=points), False)
    assert failing(result.native).startswith("G") and "fe" in failing(result.native)
    assert "G" not in failing(result.reconstructed)

    frictionless = true("crank_rocker", "nominal")[1]
    assert "E" in failing(audit(mechanism, frictionless, False).native)
    assert (
        failing(audit(mechanism, replace(tracks, reference=tracks.reference + (0.02, 0, 0)), False).native)
        == "P"
    )


def test_on_noisy_points_reconstruction_restores_geometry_and_not_a_wrong_response():
    mechanism, tracks = true("crank_rocker")
    tracks = thinned(tracks, 2)
    noise = np.random.default_rng(0).normal(0, 0.002, tracks.points.shape)
    result = audit(mechanism, replace(tracks, points=tracks.points + noise))
    assert (failing(result.native), failing(result.reconstructed), failing(result.replay)) == (
        "GVAfe",
        "",
        "",
    )
    assert result.correction == pytest.approx(0.002 * np.sqrt(3), rel=0.1)
    wrong = audit(mechanism, replace(tracks, points=tracks.points + noise, effort=2 * tracks.effort), False)
    assert failing(wrong.reconstructed) == "FE"


def test_the_differentiator_beats_a_spline_on_49_noisy_samples():
    times = np.linspace(0, 3, 49)
    noisy = np.sin(2 * times)[:, None] + np.random.default_rng(0).normal(0, 0.005, (49, 50))
    ours, spline = (
        np.sqrt(((curve(times, 2) + 4 * np.sin(2 * times)[:, None])[2:-2] ** 2).mean())
        for curve in (fit_smoothing_spline(times, noisy), CubicSpline(times, noisy))
    )
    assert ours < 0.2 < 2 < spline


def test_the_probes_find_friction_and_inertia():
    def crank_dynamics(mechanism):
        free = mechanism.free_motions(np.zeros(4))[:, 0]
        return lambda _, speed, effort: forward_dynamics(
            mechanism, np.zeros(4), free / free[0] * speed, np.pad(effort, (0, 3))
        )[:1]

    # At this pose the slider moves as the crank's end does, and the coupler does not turn.
    masses = 2700 * np.array([0.2 * 0.02**2, 0.55 * 0.02**2, 0.08 * 0.04**2])
    inertia = masses[0] * (0.2**2 / 3 + 0.02**2 / 12) + masses[1:].sum() * 0.2**2
    plain, viscous = (crank_dynamics(generate("crank_slider", name)) for name in ("nominal", "viscous"))
    assert effective_inertia(plain, np.zeros(1)).inertia == pytest.approx([inertia], rel=0.01)
    assert effective_inertia(lambda q, v, u: -u, np.zeros(1)).inertia == [-1]
    assert velocity_reversal(plain, np.zeros(1), np.ones(1)) == pytest.approx([0], abs=1e-3)
    drag = 0.10 + 0.03 + 0.04 * 0.2**2
    assert velocity_reversal(viscous, np.zeros(1), np.ones(1)) == pytest.approx([drag / inertia], rel=0.01)


def test_a_serial_arm_is_found_from_any_pose_and_audited_against_mujocos_efforts(tmp_path, command):
    import mujoco

    from kinema4d_ros.sim.arms import example_urdf, load_arm

    urdf = example_urdf("ur5")
    spec = mujoco.MjSpec.from_string(
        load_arm("ur5").robot.urdf.replace(
            "</robot>", '<mujoco><compiler fusestatic="false"/></mujoco></robot>'
        )
    )
    for part in (*spec.geoms, *spec.meshes):
        spec.delete(part)
    model = spec.compile()
    state, times, pace = mujoco.MjData(model), np.linspace(0, 2, 49), np.linspace(1.5, 3, 6)
    links = [joint.child for joint in load_arm("ur5").robot.kinematics.joints for _ in range(3)]
    local, points, efforts = np.tile(0.05 * np.eye(3), (6, 1)), [], []
    for time in times:
        state.qpos = np.array([2.5, -1, 2, 1, -2, 3]) + 0.5 * np.sin(pace * time)
        state.qvel, state.qacc = 0.5 * pace * np.cos(pace * time), -0.5 * pace**2 * np.sin(pace * time)
        mujoco.mj_inverse(model, state)
        bodies = map(state.body, links)
        points.append(
            [body.xpos + body.xmat.reshape(3, 3) @ at for body, at in zip(bodies, local, strict=True)]
        )
        efforts.append(state.qfrc_inverse.copy())
    names = load_arm("ur5").robot.joint_names
    write_tracks(
        tmp_path / "arm.npz", Tracks(times, np.array(points), tuple(links), local, np.array(efforts), names)
    )
    status, text = command("audit", tmp_path / "arm.npz", "--urdf", urdf, "--json")
    native = json.loads(text)["native"]
    scores = [native["criteria"][name]["score"] for name in "GVAFEP"]
    assert (status, min(scores[:5]) > 95, scores[5], native["coverage"]) == (0, True, None, 5 / 6)


@pytest.mark.lengthy
def test_the_commands_write_a_mechanism_a_table_and_a_plot_and_name_bad_input(tmp_path, command):
    assert command("mechanism", "crank_slider", "--condition", "payload", "--out", tmp_path)[0] == 0
    arguments = ("audit", tmp_path / "reference.npz", "--urdf", tmp_path / "crank_slider.urdf")
    status, text = command(*arguments, "--plot", tmp_path / "plot.png")
    assert (status, text.count("passes all six"), (tmp_path / "plot.png").stat().st_size > 20_000) == (
        0,
        3,
        True,
    )
    arrays = dict(np.load(arguments[1]))
    for change, words in (
        ({"links": np.array(["wheel"] * len(arrays["links"]))}, "no link 'wheel'"),
        ({"points": arrays["points"] * np.nan}, "`points` holds NaN"),
        ({"effort": arrays["effort"][1:]}, "`effort` has the shape"),
        ({"links": np.array([{}])}, "plain arrays"),
    ):
        np.savez(arguments[1], **arrays | change)
        status, text = command(*arguments)
        assert (status, words in text) == (2, True), text
