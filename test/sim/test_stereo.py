from dataclasses import replace

import numpy as np
import pytest

from kinema4d_ros.sim.sensor import pinhole
from kinema4d_ros.sim.stereo import PROFILES, StereoProfile, measure_stereo

CAMERA = pinhole(400, 2 * np.degrees(np.arctan(0.5)))  # a focal length of 400 px
IDEAL = StereoProfile((0.2, 4.0), 0.0, (0.0, 0.0), (0.0, 0.0), 1e-4, 0.0, (0.0, 0.0), 0.0, 0.0)
NOWHERE = np.zeros(CAMERA.shape, bool)
POST = NOWHERE.copy()
POST[:, 180:220] = True


def measured(post=1.0, wall=2.0, glossy=NOWHERE, unreadable=NOWHERE, profile=IDEAL, seed=0, **faults):
    depth = np.where(POST, post, wall)
    rng = np.random.default_rng(seed)
    return measure_stereo(depth, glossy, unreadable, CAMERA, replace(profile, **faults), rng)


def columns(mask):
    return np.flatnonzero(mask[150]).tolist()


def test_without_faults_depth_is_true():
    assert np.array_equal(measured(), np.where(POST, 1.0, 2.0))


def test_the_nearer_surface_is_fattened_by_an_angle():
    assert columns(measured(fattening_rad=(0.011, 0)) == 1) == list(range(176, 224))


def test_an_outline_can_lose_its_rim_and_a_band_beside_it():
    depth = measured(fattening_rad=(-0.004, 0), outline_gap_rad=(0.008, 0))
    assert columns(np.isnan(depth)) == [*range(177, 182), *range(218, 223)]


def test_the_shadow_is_as_wide_as_the_step_in_disparity():
    assert columns(np.isnan(measured(shadow_baseline_m=0.0525))) == list(range(171, 180))


def test_only_glossy_surfaces_read_too_far_and_more_so_at_a_distance():
    depth = measured(post=2.0, wall=3.0, glossy=POST, gloss_bias_m=(0.01, 0))
    assert np.allclose(depth, np.where(POST, 2.04, 3.0))


def test_flying_pixels_lie_on_the_outline_between_both_surfaces():
    depth = measured(flying_share=0.5)
    flying = (depth > 1) & (depth < 2)
    assert set(np.nonzero(flying)[1]) == {180, 219}
    assert flying[:, [180, 219]].mean() == pytest.approx(0.5, abs=0.07)


def test_noise_and_dropouts_are_as_large_as_stated():
    depth = measured(wall=1.0, noise_m=0.005, dropout_share=0.1)
    assert (np.nanstd(depth), np.isnan(depth).mean()) == pytest.approx((0.005, 0.1), rel=0.2)


@pytest.mark.parametrize("post", [{"unreadable": POST}, {"post": 0.15}, {"post": 5.0}, {"post": np.nan}])
def test_what_is_unreadable_or_out_of_range_gives_no_reading(post):
    assert np.array_equal(np.isnan(measured(**post)), POST)


@pytest.mark.parametrize("profile", PROFILES.values(), ids=PROFILES)
def test_a_seed_determines_the_image(profile):
    first, same, other = (measured(profile=profile, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first, same, equal_nan=True) and not np.array_equal(first, other, equal_nan=True)
