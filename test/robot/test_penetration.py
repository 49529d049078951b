from itertools import pairwise

import coal
import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from kinema4d_ros.geometry.transforms import transform
from kinema4d_ros.robot.penetration import Collider, contacts


def box(*sides, solid=False):
    mesh = trimesh.creation.box(sides)
    return Collider(np.array(mesh.vertices), np.array(mesh.faces), coal.Box(*sides) if solid else None)


def line(*corners, rotation=None):
    legs = [
        np.linspace(a, b, int(np.linalg.norm(np.subtract(b, a)) / 0.005) + 2) for a, b in pairwise(corners)
    ]
    return np.array([transform(rotation, at) for at in np.concatenate(legs)])


def deepest(found):
    return max((contact.depth for contact in found), default=-1)


@pytest.mark.parametrize("solid", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_depth_is_how_far_the_lowest_corner_sinks_into_a_slab(seed, solid):
    rng = np.random.default_rng(seed)
    link, turn = box(*rng.uniform(0.002, 0.1, 3)), Rotation.random(random_state=seed).as_matrix()
    sunk, lowest = rng.uniform(-0.001, 0.02), (link.vertices @ turn.T)[:, 2].min()
    path = line((0.05, 0, 0.2), (0, 0, -lowest - sunk), (0, 0.05, -lowest - sunk), rotation=turn)
    elsewhere = transform(Rotation.random(random_state=seed + 9).as_matrix(), rng.normal(size=3))
    slab = elsewhere @ transform(None, (0, 0, -0.0005))
    found = list(contacts(link, elsewhere @ path, box(1, 1, 0.001, solid=solid), slab))
    assert deepest(found) == pytest.approx(sunk, abs=1e-4)
    assert (np.linalg.inv(elsewhere) @ [*found[0].point, 1])[2] == pytest.approx(0, abs=0.003)


def test_a_foil_does_not_slip_through_a_foil_between_two_samples():
    path = line((0, 0, 0.05), (0, 0, -0.05))
    assert np.abs(path[:, 2, 3]).min() > 0.001
    assert deepest(contacts(box(0.05, 0.05, 0.0002), path, box(1, 1, 0.0002), np.eye(4))) > 0.04


def test_a_peg_goes_down_a_slot_with_half_a_millimetre_of_play_and_not_into_its_corner():
    walls = [
        trimesh.creation.box((0.1, 0.1, 0.1), transform(None, at))
        for at in ((0.0555, 0, 0), (-0.0555, 0, 0), (0, 0, -0.1))
    ]
    slot = trimesh.util.concatenate(walls)
    slot, peg = Collider(np.array(slot.vertices), np.array(slot.faces)), box(0.01, 0.01, 0.1)
    assert deepest(contacts(peg, line((0, 0, 0.15), (0, 0, 0.01)), slot, np.eye(4))) < 0
    sideways = line((0, 0, 0.15), (0, 0, 0.01), (0.004, 0, -0.004))
    assert deepest(contacts(peg, sideways, slot, np.eye(4))) == pytest.approx(0.004, abs=5e-4)


@pytest.mark.parametrize(("end", "depth"), [(0.1, 0.004), (0.03, 0.025)])
def test_a_start_inside_is_measured_from_the_outside(end, depth):
    found = list(
        contacts(box(0.01, 0.01, 0.01), line((0, 0, 0.051), (0, 0, end)), box(0.1, 0.1, 0.1), np.eye(4))
    )
    assert (found[0].sample, found[0].depth) == (0, pytest.approx(0.004, abs=1e-4))
    assert deepest(found) == pytest.approx(depth, abs=1e-4)
