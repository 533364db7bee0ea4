"""One camera's topics: subscribed only while someone listens, and with whatever QoS the camera offers."""

from __future__ import annotations

from array import array
from collections.abc import Callable
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.qos import DurabilityPolicy, HistoryPolicy, QoSPolicyKind, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from p2uie_edge.errors import P2uieError
from p2uie_edge.io import ros_images

_SHAPE = QoSPolicyKind.HISTORY, QoSPolicyKind.DEPTH
_ALL = QoSOverridingOptions((*_SHAPE, QoSPolicyKind.RELIABILITY, QoSPolicyKind.DURABILITY))
_RELIABILITIES = {"match": None, "reliable": ReliabilityPolicy.RELIABLE, "best_effort": ReliabilityPolicy.BEST_EFFORT}


def filled(kind: Any, source: Any, fields: dict[str, Any]) -> Any:
    """A message with `source`'s header, and with its very buffer if the frame was corrected there."""
    pixels, data = fields.pop("data"), getattr(source, "data", None)
    if not isinstance(data, array) or data.buffer_info() != (pixels.ctypes.data, pixels.size):
        data = array("B")
        data.frombytes(pixels)  # any other way, rclpy checks each byte in Python
    message = kind(header=source.header, **fields)
    message.data = data  # the constructor would copy it
    return message


class Follower:
    """A subscription that follows its publishers' QoS."""

    def __init__(self, node: Any, kind: Any, topic: str, callback: Callable[[Any], None], depth: int | None) -> None:
        self.node, self.kind, self.topic, self._callback, self._depth = node, kind, topic, callback, depth
        self._subscription: Any = None
        self._policies: tuple[Any, Any] | None = None
        # ROS's own override would freeze whichever value came first, so this one policy is declared here.
        name = f"qos_overrides.{topic}.subscription.reliability"
        about = ParameterDescriptor(description=", ".join(_RELIABILITIES), read_only=True)
        if (asked := node.declare_parameter(name, "match", about).value) not in _RELIABILITIES:
            raise P2uieError(f"parameter {name} is one of {about.description}, not {asked!r}")
        self._forced = _RELIABILITIES[asked]

    def offers(self) -> list[Any]:
        return [publisher.qos_profile for publisher in self.node.get_publishers_info_by_topic(self.topic)]

    def follow(self, wanted: bool) -> None:
        offers, policies = self.offers() if wanted else [], None
        if wanted and (offers or not self._policies):
            # Reliable hears nothing from a best-effort camera, and best effort loses large reliable frames.
            reliable = all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers)
            latched = (
                self.kind is CameraInfo
                and offers
                and all(o.durability == DurabilityPolicy.TRANSIENT_LOCAL for o in offers)
            )
            policies = (
                self._forced or (ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT),
                DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
            )
        elif wanted:
            return
        if policies == self._policies:
            return
        if self._subscription:
            self.node.destroy_subscription(self._subscription)
        self._subscription, self._policies = None, policies
        if policies:
            history = HistoryPolicy.KEEP_LAST if self._depth else HistoryPolicy.KEEP_ALL
            qos = QoSProfile(history=history, depth=self._depth or 1, reliability=policies[0], durability=policies[1])
            overrides = QoSOverridingOptions(_SHAPE)
            self._subscription = self.node.create_subscription(
                self.kind, self.topic, self._callback, qos, qos_overriding_options=overrides
            )


def _beside(node: Any, name: str, image: str) -> str:
    """`name` if it is remapped, or else camera_info beside the image's topic, wherever that was remapped to."""
    resolved = node.resolve_topic_name(name)
    return (
        resolved
        if resolved != node.resolve_topic_name(name, only_expand=True)
        else image.rpartition("/")[0] + "/camera_info"
    )


class Camera:
    def __init__(self, node: Any, prefix: str, settings: dict[str, Any], receive: Callable[[Any], None]) -> None:
        self._settings, lossless = settings, settings["lossless"]
        image, enhanced = (node.resolve_topic_name(prefix + name) for name in ("image_raw", "enhanced/image"))
        self.topic = image.removesuffix("/compressed")
        depth = 100 if lossless else 5
        self._raw_out = node.create_publisher(Image, enhanced, depth, qos_overriding_options=_ALL)
        self._compressed_out = node.create_publisher(
            CompressedImage, f"{enhanced}/compressed", depth, qos_overriding_options=_ALL
        )
        # Kept for late subscribers, since some drivers send their calibration only once.
        kept = QoSProfile(depth=2 * depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        info_out = _beside(node, f"{prefix}enhanced/camera_info", enhanced)
        self._info_out = node.create_publisher(CameraInfo, info_out, kept, qos_overriding_options=_ALL)
        self._raw = Follower(node, Image, self.topic, receive, None if lossless else 3)
        self._compressed = Follower(node, CompressedImage, f"{self.topic}/compressed", receive, None if lossless else 3)
        info = _beside(node, f"{prefix}camera_info", self.topic)
        if self.topic == enhanced or info == info_out:
            raise P2uieError(
                f"{enhanced} would feed back into the input: give it a namespace of its own, as in enhanced/image"
            )
        self._info = Follower(node, CameraInfo, info, self._info_out.publish, None if lossless else 10)

    @property
    def heard(self) -> bool:
        return bool(self._raw_out.get_subscription_count() or self._compressed_out.get_subscription_count())

    def follow(self, wanted: bool) -> None:
        transport, images = self._settings["transport"], wanted and not self._settings["source"]
        if transport == "auto":
            transport = "compressed" if images and not self._raw.offers() and self._compressed.offers() else "raw"
        self._raw.follow(images and transport == "raw")
        self._compressed.follow(images and transport == "compressed")
        self._info.follow(wanted or bool(self._info_out.get_subscription_count()))

    def publish(self, source: Any, picture: ros_images.Picture) -> None:
        encoding = self._settings["output_encoding"]
        if self._raw_out.get_subscription_count():
            self._raw_out.publish(filled(Image, source, ros_images.raw_fields(picture, encoding)))
        if self._compressed_out.get_subscription_count():
            fields = ros_images.compressed_fields(picture, encoding, self._settings["jpeg_quality"])
            self._compressed_out.publish(filled(CompressedImage, source, fields))
