"""One camera's topics, in and out."""

from __future__ import annotations

from array import array
from collections.abc import Callable
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSPolicyKind, QoSProfile
from rclpy.qos_overriding_options import QoSOverridingOptions
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from p2uie_edge.errors import P2uieError
from p2uie_edge.io import ros_images
from p2uie_ros.info_relay import InfoRelay
from p2uie_ros.subscription import QUEUE_POLICIES, QosMatchingSubscription

_OVERRIDES = QoSOverridingOptions((*QUEUE_POLICIES, QoSPolicyKind.RELIABILITY, QoSPolicyKind.DURABILITY))


def _message(kind: Any, source: Any, fields: dict[str, Any]) -> Any:
    """A message with `source`'s header, and with its own buffer if the frame was corrected in place."""
    pixels, data = fields.pop("data"), getattr(source, "data", None)
    if not isinstance(data, array) or data.buffer_info() != (pixels.ctypes.data, pixels.size):
        data = array("B")
        data.frombytes(pixels)  # any other way, rclpy checks each byte in Python
    message = kind(header=source.header, **fields)
    message.data = data  # the constructor would copy it
    return message


def _remapped(node: Any, name: str, default: str) -> str:
    """Where `name` was remapped to, or else `default`, so that a topic follows the image that it goes with."""
    resolved = node.resolve_topic_name(name)
    return resolved if resolved != node.resolve_topic_name(name, only_expand=True) else default


def _info_topic(node: Any, name: str, image: str) -> str:
    return _remapped(node, name, image.rpartition("/")[0] + "/camera_info")


class ImageOutput:
    """An image topic, raw and compressed. Each is encoded only while it has subscribers."""

    def __init__(self, node: Any, topic: str, depth: int, encoding: str, jpeg_quality: int) -> None:
        self._encoding, self._jpeg_quality = encoding, jpeg_quality
        self._raw = node.create_publisher(Image, topic, depth, qos_overriding_options=_OVERRIDES)
        self._compressed = node.create_publisher(
            CompressedImage, f"{topic}/compressed", depth, qos_overriding_options=_OVERRIDES
        )

    @property
    def has_subscribers(self) -> bool:
        return bool(self._raw.get_subscription_count() or self._compressed.get_subscription_count())

    def publish(self, source: Any, picture: ros_images.Picture) -> None:
        """`source` is the message that `picture` was made from."""
        if self._raw.get_subscription_count():
            self._raw.publish(_message(Image, source, ros_images.raw_fields(picture, self._encoding)))
        if self._compressed.get_subscription_count():
            fields = ros_images.compressed_fields(picture, self._encoding, self._jpeg_quality)
            self._compressed.publish(_message(CompressedImage, source, fields))


class CameraTopics:
    def __init__(self, node: Any, prefix: str, settings: dict[str, Any], receive: Callable[[Any], None]) -> None:
        self._settings, lossless = settings, settings["lossless"]
        image, enhanced = (node.resolve_topic_name(prefix + name) for name in ("image_raw", "enhanced/image"))
        self.topic = image.removesuffix("/compressed")
        info_in = _info_topic(node, f"{prefix}camera_info", self.topic)
        info_out = _info_topic(node, f"{prefix}enhanced/camera_info", enhanced)
        tracking = _remapped(node, f"{prefix}enhanced/image_tracking", f"{enhanced}_tracking")
        if tracking == enhanced:
            raise P2uieError(f"{enhanced} would carry both pictures: give the tracking picture a topic of its own")
        if self.topic in (enhanced, tracking) or info_in == info_out:
            raise P2uieError(
                f"{enhanced} would feed back into the input: give it a namespace of its own, as in enhanced/image"
            )
        depth = 100 if lossless else 5
        self.enhanced = ImageOutput(node, enhanced, depth, settings["output_encoding"], settings["jpeg_quality"])
        self.tracking = ImageOutput(node, tracking, depth, "mono8", settings["jpeg_quality"])
        # Kept for late subscribers, since some drivers send their calibration only once.
        latched = QoSProfile(depth=2 * depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._info_out = node.create_publisher(CameraInfo, info_out, latched, qos_overriding_options=_OVERRIDES)
        self.info = InfoRelay(self._info_out.publish, lossless)
        self._raw_in, self._compressed_in = (
            QosMatchingSubscription(node, kind, topic, receive, None if lossless else 3)
            for kind, topic in ((Image, self.topic), (CompressedImage, f"{self.topic}/compressed"))
        )
        self._info_in = QosMatchingSubscription(node, CameraInfo, info_in, self.info.add_info, None if lossless else 10)

    @property
    def has_subscribers(self) -> bool:
        return self.enhanced.has_subscribers or self.tracking.has_subscribers

    def update_subscriptions(self, wanted: bool) -> None:
        transport, images = self._settings["transport"], wanted and not self._settings["source"]
        if transport == "auto":
            transport = "compressed" if images and not self._raw_in.offers() and self._compressed_in.offers() else "raw"
        self._raw_in.update(images and transport == "raw")
        self._compressed_in.update(images and transport == "compressed")
        self._info_in.update(wanted or bool(self._info_out.get_subscription_count()))
