"""Does the plan begin where the robot is?"""

import math

from kinema4d_ros.core.findings import Finding
from kinema4d_ros.core.plan import START_TOLERANCE, Plan
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.robot.spline import TrajectorySpline


def check_start(plan: Plan, spline: TrajectorySpline, current: Array) -> list[Finding]:
    """A finding for the joint that is furthest from where the plan assumes it, if it is too far."""
    joints, gaps = spline.robot.kinematics.joints, spline.jumps.copy()
    for index, joint in enumerate(joints):
        gap = plan.start.get(joint.name, current[index]) - current[index]
        if joint.kind == "continuous":
            gap = (gap + math.pi) % math.tau - math.pi
        gaps[index] = max(gaps[index], abs(gap))
    if gaps.max() <= START_TOLERANCE:
        return []
    joint, gap = joints[int(gaps.argmax())], float(gaps.max())
    message = (
        f"The plan starts {gap:.3f} {joint.unit} from where {joint.name} is: "
        "plan again from the current state."
    )
    return [Finding("bad_input", False, message, joint=joint.name, value=gap, limit=START_TOLERANCE)]


def check_base(travel: float) -> list[Finding]:
    """A finding if the base has carried the arm `travel` (m) too far since the image was taken."""
    if travel <= START_TOLERANCE:
        return []
    message = f"The robot's base has moved it {travel:.2f} m since the image: stop the base, then check."
    return [Finding("bad_input", False, message, value=travel, limit=START_TOLERANCE)]
