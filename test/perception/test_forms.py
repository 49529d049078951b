import numpy as np
import pytest
import trimesh
from cells import FLAT, TALL, observe, probe
from hypothesis import given
from hypothesis import strategies as st

from kinema4d_ros.geometry.mesh import Mesh
from kinema4d_ros.geometry.render import render
from kinema4d_ros.geometry.transforms import apply, inverse, voxel_downsample
from kinema4d_ros.perception.fitting import fit_form
from kinema4d_ros.perception.forms import ROUND
from kinema4d_ros.perception.scene import perceive
from kinema4d_ros.sim.props import Prop, vessel
from kinema4d_ros.sim.sensor import look_at, pinhole

SHAPES = {
    "box": trimesh.creation.box((0.05, 0.09, 0.14)),
    "can": trimesh.creation.cylinder(0.033, 0.12),
    "bottle": trimesh.creation.revolve(
        [(0, 0), (0.035, 0), (0.035, 0.14), (0.014, 0.15), (0.014, 0.2), (0, 0.2)]
    ),
}


@given(st.sampled_from(list(SHAPES)), st.booleans(), st.floats(0, 6.28))
def test_the_hidden_side_is_found_from_the_seen_one(name, lying, yaw):
    mesh = (
        SHAPES[name].copy().apply_transform(trimesh.transformations.euler_matrix(lying * np.pi / 2, 0, yaw))
    )
    mesh.apply_translation((0.5, 0.5, -mesh.bounds[0, 2]))
    points, faces = trimesh.sample.sample_surface(mesh, 6000, seed=0)[:2]
    seen = points[(mesh.face_normals[faces] @ (0, -0.8, 0.6) > 0.1) & (points[:, 2] > 0.005)]
    seen = seen + np.random.default_rng(0).normal(0, 0.001, seen.shape)
    form = fit_form(seen[voxel_downsample(seen, 0.004)])
    assert form.sizes[ROUND] == (name != "box")
    assert np.percentile(np.abs(form.distance(points)), 90) < 0.005
    np.testing.assert_allclose(form.pose[:3, 3], mesh.center_mass, atol=0.01)


@given(st.floats(0, 6.28))
def test_a_mug_is_round_wherever_its_handle_points(yaw):
    mug = Prop(vessel(0.065, 0.072, 0.11, handle=True)).placed(0.5, 0.5, 0, yaw)
    pose, camera = look_at(np.array([0.5, -0.1, 0.5]), np.array([0.5, 0.5, 0.05])), pinhole(160, 16)
    view = render(Mesh.of(mug.vertices, mug.triangles[1], np.zeros(3)), inverse(pose)[None], camera)
    seen = apply(pose, view.points[view.mask])
    seen = seen[seen[:, 2] > 0.005]
    form = fit_form(seen[voxel_downsample(seen, 0.004)])
    assert form.sizes[ROUND]
    np.testing.assert_allclose(form.pose[:2, 3], mug.base_T_prop[:2, 3], atol=0.005)


def test_objects_that_touch_are_parted_and_one_that_a_hole_cuts_is_joined():
    beside = (np.add(FLAT[0], (0.066, 0, 0)), np.add(FLAT[1], (0.066, 0, 0)))
    objects = sorted(perceive(probe(), observe(TALL, beside)).objects, key=lambda item: item.centre[0])
    np.testing.assert_allclose(
        [item.centre for item in objects], [(0, 0, 0.09), (0.066, 0, 0.02)], atol=0.008
    )

    seen = observe(((-0.08, -0.02, 0), (0.08, 0.02, 0.04)))
    seen.depth[:, 236:245] = np.nan
    (bar,) = perceive(probe(), seen).objects
    assert np.ptp(bar.outline, axis=0) == pytest.approx((0.16, 0.04, 0.04), abs=0.005)
