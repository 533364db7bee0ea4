"""Subscribing with whatever QoS a camera offers, whenever it appears."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.qos import DurabilityPolicy, HistoryPolicy, QoSPolicyKind, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions
from sensor_msgs.msg import CameraInfo

from p2uie_edge.errors import P2uieError

QUEUE_POLICIES = QoSPolicyKind.HISTORY, QoSPolicyKind.DEPTH
_RELIABILITIES = {"match": None, "reliable": ReliabilityPolicy.RELIABLE, "best_effort": ReliabilityPolicy.BEST_EFFORT}


class _Policies(NamedTuple):
    reliability: Any
    durability: Any


class QosMatchingSubscription:
    """A `depth` of None keeps every message."""

    def __init__(self, node: Any, kind: Any, topic: str, callback: Callable[[Any], None], depth: int | None) -> None:
        self.node, self.kind, self.topic, self._callback, self._depth = node, kind, topic, callback, depth
        self._subscription: Any = None
        self._policies: _Policies | None = None
        # ROS's own override would freeze whichever value came first, so this one policy is declared here.
        name = f"qos_overrides.{topic}.subscription.reliability"
        about = ParameterDescriptor(description=", ".join(_RELIABILITIES), read_only=True)
        if (asked := node.declare_parameter(name, "match", about).value) not in _RELIABILITIES:
            raise P2uieError(f"parameter {name} is one of {about.description}, not {asked!r}")
        self._forced = _RELIABILITIES[asked]

    def offers(self) -> list[Any]:
        return [publisher.qos_profile for publisher in self.node.get_publishers_info_by_topic(self.topic)]

    def _matching(self, offers: list[Any]) -> _Policies:
        # Reliable receives nothing from a best-effort camera, and best effort loses large reliable frames.
        reliable = all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers)
        latched = bool(offers) and all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers)
        return _Policies(
            self._forced or (ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT),
            DurabilityPolicy.TRANSIENT_LOCAL if latched and self.kind is CameraInfo else DurabilityPolicy.VOLATILE,
        )

    def update(self, wanted: bool) -> None:
        """Subscribes, unsubscribes, or subscribes anew if the publishers' QoS has changed."""
        policies = None
        if wanted:
            offers = self.offers()
            policies = self._matching(offers) if offers or not self._policies else self._policies
        if policies == self._policies:
            return
        if self._subscription:
            self.node.destroy_subscription(self._subscription)
        self._subscription, self._policies = None, policies
        if policies:
            history = HistoryPolicy.KEEP_LAST if self._depth else HistoryPolicy.KEEP_ALL
            qos = QoSProfile(history=history, depth=self._depth or 1, **policies._asdict())
            self._subscription = self.node.create_subscription(
                self.kind, self.topic, self._callback, qos, qos_overriding_options=QoSOverridingOptions(QUEUE_POLICIES)
            )
