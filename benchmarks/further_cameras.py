"""Films the demo's cell from the side and from the wrist, as `side` and `wrist`, for the soak.

It follows the joint states, and takes the loose objects to stand still. --ros-args may follow.
"""

import sys

import numpy as np

from kinema4d_ros.geometry.transforms import transform
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.ros.portable.build import ensure_ros
from kinema4d_ros.sim import sensor
from kinema4d_ros.sim.demo_cell import HOME, PROPS, demo_urdf
from kinema4d_ros.sim.world import World

RATE_HZ = 4.0
# Each camera's link, and its pose there.
MOUNTS = {
    "side": ("world", sensor.look_at(np.array([0.7, 1.1, 0.8]), np.array([0.35, 0, 0.2]))),
    "wrist": ("panda_hand", transform([[0, 1, 0], [-1, 0, 0], [0, 0, 1]], (0.07, 0, 0.04))),
}


def main() -> None:
    """Publish until stopped."""
    ensure_ros()
    from rclpy.node import Node
    from sensor_msgs.msg import JointState
    from tf2_msgs.msg import TFMessage

    from kinema4d_ros.messages.fields import stamp_of
    from kinema4d_ros.ros.conversion.images import camera_info_message, image_message
    from kinema4d_ros.ros.conversion.messages import LATCHED, header
    from kinema4d_ros.ros.conversion.transforms import transform_message
    from kinema4d_ros.ros.spin import run_node
    from kinema4d_ros.ros.topics import CAMERA_INFO, COLOR, DEPTH, JOINTS

    robot, camera, rng = Robot(demo_urdf()), sensor.pinhole(640, 62), np.random.default_rng(1)
    stage, props = sensor.Stage(robot, PROPS), World(robot, PROPS, HOME).prop_poses()

    class Cameras(Node):
        def __init__(self) -> None:
            super().__init__("further_cameras")
            self._filmed = dict.fromkeys(MOUNTS, 0)
            self._topics = {
                (name, topic): self.create_publisher(topic.kind, topic.name.replace("camera/", f"{name}/"), 2)
                for name in MOUNTS
                for topic in (CAMERA_INFO, COLOR, DEPTH)
            }
            edges = [transform_message(0, link, name, pose) for name, (link, pose) in MOUNTS.items()]
            self.create_publisher(TFMessage, "/tf_static", LATCHED).publish(TFMessage(transforms=edges))
            self.create_subscription(JointState, JOINTS.name, self._film, 1)

        def _film(self, state: JointState) -> None:
            name = min(self._filmed, key=self._filmed.__getitem__)
            if stamp_of(state) - self._filmed[name] < 1e9 / RATE_HZ:
                return
            self._filmed[name], stamped = stamp_of(state), header(stamp_of(state), name)
            positions = robot.positions(dict(zip(state.name, state.position, strict=True)))
            link, link_T_optical = MOUNTS[name]
            pose = robot.link_poses(positions)[robot.link_names.index(link)] @ link_T_optical
            view = stage.draw(positions, props, camera, pose)
            depth = sensor.measure(view.depth, camera, rng, noise=0.001, holes=0)
            self._topics[name, CAMERA_INFO].publish(camera_info_message(stamped, camera))
            self._topics[name, COLOR].publish(image_message(stamped, view.color))
            self._topics[name, DEPTH].publish(image_message(stamped, depth))

    run_node(Cameras, sys.argv)


if __name__ == "__main__":
    main()
