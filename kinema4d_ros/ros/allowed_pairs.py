"""Which of the robot's links may touch each other, from MoveIt's planning scene or the SRDF."""

from itertools import combinations

from moveit_msgs.msg import PlanningScene, PlanningSceneComponents
from moveit_msgs.srv import GetPlanningScene
from rclpy.node import Node
from rclpy.task import Future
from std_msgs.msg import String

from kinema4d_ros.robot.description import parse_srdf
from kinema4d_ros.ros.messages import LATCHED


class AllowedPairs:
    """The planning scene's matrix wins, since it is the SRDF's with the user's changes."""

    def __init__(self, node: Node, srdf: str) -> None:
        self._srdf = srdf
        self._from_scene: frozenset[frozenset[str]] | None = None
        self._request: Future | None = None
        if not srdf:
            node.create_subscription(String, "robot_description_semantic", self._on_srdf, LATCHED)
        node.create_subscription(PlanningScene, "monitored_planning_scene", self._on_scene, 10)
        self._client = node.create_client(GetPlanningScene, "get_planning_scene")
        node.create_timer(1.0, self._fetch)

    def current(self) -> frozenset[frozenset[str]] | None:
        """The pairs, or None if there is no source. Raises InputError for a broken SRDF."""
        if self._from_scene is None and self._srdf:
            return parse_srdf(self._srdf)
        return self._from_scene

    def _fetch(self) -> None:
        """Ask once each time that move_group appears; its diffs keep the answer current."""
        if not self._client.service_is_ready():
            self._request = None
        elif self._request is None:
            wanted = PlanningSceneComponents(components=PlanningSceneComponents.ALLOWED_COLLISION_MATRIX)
            self._request = self._client.call_async(GetPlanningScene.Request(components=wanted))
            self._request.add_done_callback(lambda reply: self._on_scene(reply.result().scene))

    def _on_srdf(self, message: String) -> None:
        self._srdf = message.data

    def _on_scene(self, scene: PlanningScene) -> None:
        matrix = scene.allowed_collision_matrix
        names, rows = matrix.entry_names, [row.enabled for row in matrix.entry_values]
        # A diff that leaves the matrix alone carries an empty one.
        if names and {len(rows), *map(len, rows)} == {len(names)}:
            pairs = combinations(range(len(names)), 2)
            self._from_scene = frozenset(frozenset((names[a], names[b])) for a, b in pairs if rows[a][b])
