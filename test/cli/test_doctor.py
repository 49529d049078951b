import re
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation

from kinema4d_ros import check_plan, read_capture
from kinema4d_ros.core.plan import Plan, Trajectory, Waypoint
from kinema4d_ros.geometry.observation import X_FORWARD_T_OPTICAL
from kinema4d_ros.geometry.transforms import transform
from kinema4d_ros.perception.calibration import calibration_fault, depth_residual

WAYS = np.vstack([np.eye(3), -np.eye(3)])
KNOCKS = [transform(translation=0.05 * way) for way in WAYS]
KNOCKS += [transform(Rotation.from_rotvec(3 * way, degrees=True).as_matrix()) for way in WAYS]
PUBLISHED_RESIDUALS = (11.4, 9.5, 13.1, 8.3, 9.8)  # mm, from the data's SOURCE.md


@pytest.mark.parametrize("pose", [*(pytest.param(pose, marks=pytest.mark.slow) for pose in range(4)), 4])
def test_the_given_calibration_passes_and_5_cm_or_3_degrees_any_way_does_not(kuka, model, pose):
    robot, seen = kuka[0], kuka[1][pose]
    assert depth_residual(robot, seen).residual * 1000 == pytest.approx(PUBLISHED_RESIDUALS[pose], abs=0.6)
    assert not calibration_fault(robot, seen)
    for knock in KNOCKS:
        knocked = replace(seen, base_T_optical=seen.base_T_optical @ knock)
        assert "out of calibration" in calibration_fault(robot, knocked)
    name = robot.joint_names[0]
    plan = Plan((Trajectory((name,), (Waypoint(1.0, (seen.joints[name] + 0.1,)),)),))
    verdict = check_plan(
        robot, replace(seen, base_T_optical=seen.base_T_optical @ KNOCKS[0]), plan, model
    ).verdict
    assert (verdict.status, "out of calibration" in verdict.summary) == ("unknown", True)


@pytest.mark.lengthy
def test_refine_prints_a_pose_that_brings_the_residual_back(data, kuka, command, tmp_path):
    cell = shutil.copytree(data / "kuka_med7_zed2i", tmp_path / "cell", copy_function=shutil.copyfile)
    overlay = ("--overlay", tmp_path / "overlay.png")
    status, text = command("doctor", cell / "00", *overlay)
    assert (status, "FAIL" in text) == (0, False)
    assert all(word in text for word in ("residual is 11.", "URDF lacks", "compact loads", "gpu", "tensorrt"))

    fields = yaml.safe_load((cell / "extrinsics.yaml").read_text())
    fields["base_T_optical"] = (np.reshape(fields["base_T_optical"], (4, 4)) @ KNOCKS[1] @ KNOCKS[7]).tolist()
    inside = X_FORWARD_T_OPTICAL @ transform(translation=(0.06, 0, 0))
    fields["mount"] = {
        "link": fields["base_frame"],
        "child": "camera_link",
        "child_T_optical": inside.tolist(),
    }
    (cell / "extrinsics.yaml").write_text(yaml.safe_dump(fields))
    assert command("doctor", cell / "00", *overlay)[0] == 1
    status, text = command("doctor", *(cell / f"0{pose}" for pose in range(5)), "--refine", *overlay)
    assert (status, "FAIL" in text, cv2.imread(str(overlay[1])).shape) == (1, True, (5 * 540, 960, 3))
    line = dict(re.findall(r"--(\S+) (\S+)", re.search("static_transform_publisher.*", text)[0]))
    turn = Rotation.from_quat([float(line[f"q{axis}"]) for axis in "xyzw"]).as_matrix()
    robot, observations = kuka
    link = robot.link_poses(np.zeros(7))[robot.link_names.index(line["frame-id"])]
    pose = link @ transform(turn, [float(line[axis]) for axis in "xyz"]) @ inside
    assert line["child-frame-id"] == "camera_link"
    assert (
        max(depth_residual(robot, replace(seen, base_T_optical=pose)).residual for seen in observations)
        < 0.013
    )
    assert np.linalg.norm((pose - observations[0].base_T_optical)[:3, 3]) < 0.03

    (cell / "extrinsics.yaml").write_text(text.split("For extrinsics.yaml:\n")[1].splitlines()[0])
    assert command("doctor", cell / "03", *overlay, "--save", tmp_path / "alone" / "saved")[0] == 0
    shutil.rmtree(cell)
    assert np.allclose(read_capture(tmp_path / "alone" / "saved")[1].base_T_optical, pose, atol=1e-4)
