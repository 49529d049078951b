"""Simulates the depth of real stereo cameras, with faults that are fitted to frames of two real arms.

Sizes in the image are angles, so that a profile holds at any resolution. `benchmarks/stereo_sensor.py`
compares each profile with its real frames.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from scipy.special import ndtri

from kinema4d_ros.geometry.camera import Camera
from kinema4d_ros.geometry.transforms import Array

_NOTHING_M = 100.0  # stands for the depth of a ray that hits nothing
_OUTLINE_STEP = 0.06  # the share by which depth jumps between two pixels at an outline
_MERGED_STEP = 0.12  # the share of depth under which the matching window blurs a step away
_GRAIN_RAD = 0.012  # the size of the noise's fine grain
_RAGGEDNESS_RAD = 0.035  # the length over which an outline's width changes, and the size of a dropout
_HIGHLIGHT_RAD = 0.06  # the size of the patches of bias on a glossy surface
_NEIGHBOURS = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class StereoProfile:
    """Describes a stereo camera's faults. Depth errors are metres at 1 m, and grow with the square of depth.

    range_m: the nearest and the farthest depth that gives a reading.
    noise_m: the standard deviation of depth on any surface.
    gloss_bias_m: the mean and the standard deviation of how much too far a glossy surface reads.
    fattening_rad: the mean and the standard deviation of how far a surface spreads beyond its outline. Where
        that is negative, the surface loses its rim.
    blur_rad: the standard deviation of the blur within a surface.
    shadow_baseline_m: the baseline that gives the stereo shadows their width, left of a nearer surface.
    outline_gap_rad: the mean and the standard deviation of the width of the unread band round an outline.
    flying_share: the share of an outline's pixels that read between the near surface and the far one.
    dropout_share: the share of the image that is lost in blobs.
    """

    range_m: tuple[float, float]
    noise_m: float
    gloss_bias_m: tuple[float, float]
    fattening_rad: tuple[float, float]
    blur_rad: float
    shadow_baseline_m: float
    outline_gap_rad: tuple[float, float]
    flying_share: float
    dropout_share: float


PROFILES = {
    "realsense": StereoProfile(
        range_m=(0.2, 10.0),
        noise_m=0.004,
        gloss_bias_m=(0.009, 0.011),
        fattening_rad=(0.0055, 0.0075),
        blur_rad=0.004,
        shadow_baseline_m=0.05,
        outline_gap_rad=(0.003, 0.008),
        flying_share=0.4,
        dropout_share=0.003,
    ),
    "zed": StereoProfile(
        range_m=(0.3, 4.0),
        noise_m=0.001,
        gloss_bias_m=(0.0035, 0.008),
        fattening_rad=(-0.002, 0.002),
        blur_rad=0.004,
        shadow_baseline_m=0.0,
        outline_gap_rad=(0.0065, 0.002),
        flying_share=0.01,
        dropout_share=0.0,
    ),
}


def measure_stereo(
    depth: Array, glossy: Array, unreadable: Array, camera: Camera, profile: StereoProfile, rng: Generator
) -> Array:
    """Return what the camera reads of the true `depth` [H, W]: metres in steps of 1 mm, or NaN.

    The masks [H, W] mark the surfaces that are `glossy`, and those that are `unreadable`, such as black ones.
    """
    z = np.where(np.isnan(depth), np.float32(_NOTHING_M), depth).astype(np.float32)
    mean, spread = profile.gloss_bias_m
    bias = glossy * (mean + spread * smooth_noise(camera, _HIGHLIGHT_RAD, rng))

    # A matching window that straddles an outline takes the depth of the nearer surface.
    distance, source = nearest_pixel(_outline(z) & ~unreadable)
    is_behind = z.take(source) < z * (1 - _OUTLINE_STEP)
    width = _ragged_width(profile.fattening_rad, camera, rng)
    fattened = is_behind & (distance <= width)
    gap = np.maximum(_ragged_width(profile.outline_gap_rad, camera, rng), 0)
    lost = np.where(is_behind, distance <= np.maximum(width, 0) + gap, distance < -width)
    lost = (lost | unreadable) & ~fattened
    z, bias = np.where(fattened, z.take(source), z), np.where(fattened, bias.take(source), bias)
    lost |= _stereo_shadows(z, camera, profile.shadow_baseline_m)

    error = bias + profile.noise_m * smooth_noise(camera, _GRAIN_RAD, rng)
    z = _blurred(z + error * np.minimum(z, profile.range_m[1]) ** 2, profile.blur_rad * camera.fx)
    z = _with_flying_pixels(z, profile.flying_share, rng)
    if profile.dropout_share > 0:
        lost |= smooth_noise(camera, _RAGGEDNESS_RAD, rng) < ndtri(profile.dropout_share)
    lost |= (z < profile.range_m[0]) | (z > profile.range_m[1])
    return np.where(lost, np.float32(np.nan), np.round(z, 3))


def smooth_noise(camera: Camera, size_rad: float, rng: Generator) -> Array:
    """Return a random field [H, W] of mean 0 and standard deviation 1, in blobs about `size_rad` wide."""
    cells = np.ceil(np.array(camera.shape) / (size_rad * camera.fx)).astype(int) + 1
    coarse = rng.standard_normal(cells, dtype=np.float32)
    # Interpolation averages neighbouring cells, which leaves 0.86 of their standard deviation.
    return cv2.resize(coarse / 0.86, (camera.width, camera.height), interpolation=cv2.INTER_CUBIC)


def nearest_pixel(mask: Array) -> tuple[Array, Array]:
    """Return each pixel's distance (px) to the nearest one of `mask` [H, W], and that one's flat index."""
    if not mask.any():
        return np.full(mask.shape, np.inf, np.float32), np.zeros(mask.shape, np.intp)
    distance, labels = cv2.distanceTransformWithLabels(
        (~mask).astype(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    return distance, np.flatnonzero(mask).take(labels.astype(np.intp) - 1)


def _outline(z: Array) -> Array:
    """Return the pixels on the near side of a step in depth."""
    return z < cv2.dilate(z, _NEIGHBOURS) * (1 - _OUTLINE_STEP)


def _ragged_width(width_rad: tuple[float, float], camera: Camera, rng: Generator) -> Array:
    mean, spread = width_rad
    return (mean + spread * smooth_noise(camera, _RAGGEDNESS_RAD, rng)) * camera.fx


def _stereo_shadows(z: Array, camera: Camera, baseline: float) -> Array:
    """Return the pixels that a nearer surface hides from a second imager, `baseline` metres to the right."""
    column_there = np.arange(camera.width, dtype=np.float32) - camera.fx * baseline / z
    return np.minimum.accumulate(column_there[:, ::-1], axis=1)[:, ::-1] < column_there - 0.5


def _blurred(z: Array, sigma_px: float) -> Array:
    """Blur disparity, in which planes are linear, except near large steps."""
    side = 2 * int(np.ceil(2 * sigma_px)) + 1
    window = np.ones((side, side), np.uint8)
    is_smooth = cv2.erode(z, window) > cv2.dilate(z, window) * (1 - _MERGED_STEP)
    blurred = cv2.GaussianBlur(1 / z, (side, side), sigma_px, borderType=cv2.BORDER_REPLICATE)
    return np.where(is_smooth, 1 / blurred, z)


def _with_flying_pixels(z: Array, share: float, rng: Generator) -> Array:
    """Move `share` of the pixels on the near side of each step to a disparity between the two surfaces'."""
    far = cv2.dilate(z, _NEIGHBOURS)
    outline = np.flatnonzero(_outline(z))
    chosen = outline[rng.random(len(outline)) < share]
    weight = rng.random(len(chosen))
    mixed = z.copy()
    mixed.flat[chosen] = 1 / (weight / z.flat[chosen] + (1 - weight) / far.flat[chosen])
    return mixed
