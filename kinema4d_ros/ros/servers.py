"""Counts the servers behind an action's name. Each takes every goal, and a client hears the first."""

from typing import Any

from action_msgs.msg import GoalStatusArray
from rclpy.duration import Duration
from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, LivelinessPolicy, QoSProfile

from kinema4d_ros.core.errors import InputError

LEASED_STATUS = QoSProfile(
    depth=1,
    durability=DurabilityPolicy.TRANSIENT_LOCAL,
    liveliness=LivelinessPolicy.AUTOMATIC,
    liveliness_lease_duration=Duration(seconds=3),
)
"""This QoS is for a status topic. A killed server stays in the graph for about 20 s, but its lease ends."""


class Servers:
    """Counts an action's servers. With `leased`, those that offered LEASED_STATUS and died are left out."""

    def __init__(self, node: Node, action: str, leased: bool = False) -> None:
        self._node, self._name = node, node.resolve_topic_name(action)
        self._alive = self._dead = 0
        # A remapping may name the action, or each of its topics.
        self._topics = {node.resolve_topic_name(f"{name}/_action/status") for name in (action, self._name)}
        if leased:
            events = SubscriptionEventCallbacks(liveliness=self._on_liveliness, use_default_callbacks=False)
            topic = f"{self._name}/_action/status"
            node.create_subscription(
                GoalStatusArray, topic, lambda _: None, LEASED_STATUS, event_callbacks=events, raw=True
            )

    @property
    def are_dead(self) -> bool:
        """Whether the graph holds only servers whose lease has ended. A goal sent to them is lost."""
        return self._dead > 0 and self._alive == 0

    def explain_rivals(self) -> str:
        """Return a sentence if there are several servers, and an empty string otherwise."""
        if (count := max(map(self._node.count_publishers, self._topics)) - self._dead) < 2:
            return ""
        return (
            f"{count} servers offer {self._name}, and any of them could answer: stop all but one, or give "
            "each its own namespace."
        )

    def require_one(self) -> None:
        """Raise InputError if there are several servers."""
        if rivals := self.explain_rivals():
            raise InputError(rivals)

    def _on_liveliness(self, event: Any) -> None:
        self._alive, self._dead = event.alive_count, event.not_alive_count
