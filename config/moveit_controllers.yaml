# An example for a Panda. MoveIt sends a trajectory to <controller name>/<action_ns>, so naming the gate
# in the arm controller's place routes every arm motion through it. docs/moveit.md has the steps.
moveit_controller_manager: moveit_simple_controller_manager/MoveItSimpleControllerManager

moveit_simple_controller_manager:
  controller_names:
    - kinema4d_gate  # was panda_arm_controller
    - panda_hand_controller

  kinema4d_gate:
    type: FollowJointTrajectory
    action_ns: follow_joint_trajectory
    default: true
    # MoveIt's watchdog starts before the check does, so this must exceed the gate's check_timeout.
    allowed_goal_duration_margin: 6.0
    joints: [panda_joint1, panda_joint2, panda_joint3, panda_joint4, panda_joint5, panda_joint6, panda_joint7]

  # Gripper actions do not pass the gate.
  panda_hand_controller:
    type: GripperCommand
    action_ns: gripper_cmd
    default: true
    joints: [panda_finger_joint1]
