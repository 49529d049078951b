"""Every fixed-base arm of example-robot-data, against urdfdom's kinematics and Embree's rays."""

import cv2
import numpy as np
import pinocchio
import pytest
import trimesh

from kinema4d_ros import InputError
from kinema4d_ros.formats.descriptions import read_robot
from kinema4d_ros.geometry.render import render
from kinema4d_ros.geometry.transforms import apply, inverse
from kinema4d_ros.robot.meshes import package_roots
from kinema4d_ros.sim.sensor import look_at, pinhole

ROBOTS = package_roots()[-1] / "example-robot-data" / "robots"
FAMILIES = (
    "panda",
    "ur",
    "xarm",
    "kinova",
    "z1",
    "so_arm",
    "baxter",
    "double_pendulum",
    "finger_edu",
    "asr_twodof",
    "allegro_hand",
)
FILES = sorted(file for family in FAMILIES for file in (ROBOTS / f"{family}_description").glob("*/*.urdf"))
FILES.append(ROBOTS / "talos_data/robots/talos_left_arm.urdf")
QUICK = ("panda", "ur3", "ur5_robot", "xarm7", "double_pendulum_continuous", "finger_edu", "talos_left_arm")
BROKEN = {"ur3": "has no links"}


def reference_mesh(file, joints):
    """Placed by Pinocchio's own reading of the URDF."""
    model = pinocchio.buildModelFromUrdf(str(file))
    state, positions = model.createData(), pinocchio.neutral(model)
    for name, joint in zip(list(model.names)[1:], list(model.joints)[1:], strict=True):
        angle = joints[name]
        positions[joint.idx_q : joint.idx_q + joint.nq] = (
            angle if joint.nq == 1 else (np.cos(angle), np.sin(angle))
        )
    folders, pieces, rendered = [str(root) for root in package_roots()] + [str(file.parent)], [], set()
    for kind in (pinocchio.VISUAL, pinocchio.COLLISION):
        geometry = pinocchio.buildGeomFromUrdf(model, str(file), kind, package_dirs=folders)
        pinocchio.updateGeometryPlacements(model, state, geometry, placed := geometry.createData(), positions)
        for item, pose in zip(geometry.geometryObjects, placed.oMg, strict=True):
            if item.parentFrame not in rendered:
                pieces.append(triangles(item).apply_transform(pose.homogeneous))
        rendered = {item.parentFrame for item in geometry.geometryObjects}
    return trimesh.util.concatenate(pieces)


def triangles(item):
    shape = item.geometry
    if hasattr(shape, "num_tris"):
        # coal garbles the faces of some nested COLLADA files, so only the size is taken from it.
        mesh = trimesh.load_scene(item.meshPath, process=False).to_mesh().apply_scale(item.meshScale)
        bounds = np.array([shape.vertices().min(axis=0), shape.vertices().max(axis=0)])
        mesh.apply_scale(np.ptp(bounds, axis=0).max() / mesh.extents.max())
        assert np.allclose(mesh.bounds, bounds, atol=1e-4)
        return mesh
    if hasattr(shape, "halfSide"):
        return trimesh.creation.box(2 * shape.halfSide)
    if hasattr(shape, "halfLength"):
        return trimesh.creation.cylinder(shape.radius, 2 * shape.halfLength, sections=200)
    return trimesh.creation.icosphere(5, shape.radius)


@pytest.mark.parametrize(
    "file",
    [pytest.param(file, marks=() if file.stem in QUICK else pytest.mark.slow) for file in FILES],
    ids=lambda file: file.stem,
)
def test_it_loads_and_its_depth_agrees_with_a_ray_caster(file):
    if file.stem in BROKEN:
        with pytest.raises(InputError, match=BROKEN[file.stem]):
            read_robot(file)
        return
    robot, camera = read_robot(file), pinhole(240, 50)
    limits = np.array([(max(joint.lower, -1), min(joint.upper, 1)) for joint in robot.kinematics.joints])
    positions = np.random.default_rng(0).uniform(limits.min(axis=1), limits.max(axis=1))
    names = [joint.name for joint in robot.kinematics.moving]
    reference = reference_mesh(file, dict(zip(names, robot.kinematics.with_mimics(positions), strict=True)))
    middle, size = reference.bounds.mean(axis=0), reference.extents.max()
    pose = look_at(middle + size * np.array([1.0, 0.8, 0.6]), middle)
    whole = robot.mesh.join([robot.mesh, *robot.fixtures.values()])
    rendered = render(whole, inverse(pose) @ robot.link_poses(positions), camera).depth

    rays = camera.rays.reshape(-1, 3) @ pose[:3, :3].T
    places, hit, _ = reference.ray.intersects_location(
        np.tile(pose[:3, 3], (len(rays), 1)), rays, multiple_hits=False
    )
    exact = np.full(len(rays), 99, np.float32)
    exact[hit] = apply(inverse(pose), places)[:, 2]
    exact = exact.reshape(camera.shape)
    rendered = np.nan_to_num(rendered, nan=99)
    steps = [cv2.morphologyEx(depth, cv2.MORPH_GRADIENT, np.ones((3, 3))) for depth in (exact, rendered)]
    smooth = np.maximum(*steps) < 0.03 * size
    assert (smooth & (exact < 99)).sum() > 150
    assert np.abs(rendered - exact)[smooth].max() < 0.001
