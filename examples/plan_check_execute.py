"""Plans with moveit_py, checks, plans again if refused, and executes.

Start it from the launch file that gives moveit_py its parameters, beside a running predictor.
"""

import sys
from typing import Any

from kinema4d_ros import Client


def move_to(moveit: Any, checker: Client, group: str, goal: str, attempts: int = 5) -> bool:
    """Move to one of the SRDF's named states by the first plan that is safe. Returns whether one was."""
    arm = moveit.get_planning_component(group)
    for _ in range(attempts):
        arm.set_start_state_to_current_state()
        arm.set_goal_state(configuration_name=goal)
        if not (plan := arm.plan()):
            continue
        verdict = checker.check(plan)
        print(f"{verdict.status}: {verdict.summary}")
        if verdict.status == "safe":
            return bool(moveit.execute(plan.trajectory, controllers=[]))
    return False


if __name__ == "__main__":
    from moveit.planning import MoveItPy

    with Client() as client:
        sys.exit(0 if move_to(MoveItPy(node_name="moveit_py"), client, "panda_arm", "ready") else 1)
