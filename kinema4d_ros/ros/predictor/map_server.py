"""Runs the scene map's thread, publishes the map for RViz, and offers to clear it."""

import threading
import time
from collections.abc import Callable

from rclpy.node import Node
from rclpy.publisher import Publisher
from sensor_msgs.msg import PointCloud2
from std_srvs.srv import Trigger

from kinema4d_ros.geometry.transforms import Array, voxel_downsample
from kinema4d_ros.pipeline.live_map import LiveMap
from kinema4d_ros.ros.conversion.clouds import places_message
from kinema4d_ros.ros.conversion.messages import LATCHED, header
from kinema4d_ros.ros.predictor.robot_source import RobotSource

_PUBLISH_PERIOD_S = 1.0
_PUBLISHED_SPACING_M = 0.01
_OCCUPIED_RGB, _UNKNOWN_RGB = (150, 170, 200), (255, 180, 25)


class MapServer:
    """Integrates frames between checks, with the share of a core that `load` gives."""

    def __init__(self, node: Node, live_map: LiveMap, source: RobotSource, load: Callable[[], float]) -> None:
        self._node, self._map, self._source, self._load = node, live_map, source, load
        self._occupied = node.create_publisher(PointCloud2, "kinema4d/map/occupied", LATCHED)
        self._unknown = node.create_publisher(PointCloud2, "kinema4d/map/unknown", LATCHED)
        node.create_service(Trigger, "kinema4d/clear_map", self._on_clear)
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="map", daemon=True)
        self._thread.start()

    def show_unknown(self, places: Array) -> None:
        """Publish the unknown places [N, 3] that counted against the last plan, in the base frame."""
        self._publish(self._unknown, places, _UNKNOWN_RGB)

    def close(self) -> None:
        """Stop the thread, waiting a few seconds at most."""
        self._closed.set()
        self._thread.join(timeout=5)

    def _run(self) -> None:
        published = 0.0
        while not self._closed.wait(self._map.step(self._load())):
            if time.monotonic() - published > _PUBLISH_PERIOD_S and self._occupied.get_subscription_count():
                published = time.monotonic()
                self._publish(self._occupied, self._map.occupied(), _OCCUPIED_RGB)

    def _publish(self, publisher: Publisher, places: Array, rgb: tuple[int, int, int]) -> None:
        if (robot := self._source.robot) is not None:
            if len(places):
                places = places[voxel_downsample(places, _PUBLISHED_SPACING_M)]
            # With a zero stamp RViz takes the latest TF, however long ago the cloud was latched.
            publisher.publish(places_message(header(0, robot.base_frame), places, rgb))

    def _on_clear(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._map.clear()
        response.success, response.message = True, "The map is cleared."
        return response
