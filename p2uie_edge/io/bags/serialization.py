"""Between bytes and fields, for the few message types that hold pictures."""

from __future__ import annotations

from functools import cache
from typing import Any

from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from p2uie_edge.errors import P2uieError, reason
from p2uie_edge.io.bags import Message, Topic
from p2uie_edge.io.bags.mcap import schema_of

IMAGE, COMPRESSED, INFO = (f"sensor_msgs/msg/{name}" for name in ("Image", "CompressedImage", "CameraInfo"))
VIDEO = "foxglove_msgs/msg/CompressedVideo"
_VIDEO_FIELDS = "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format"


def ros2_type(name: str) -> str:
    """A type's name as ROS 2 spells it. ROS 1 has `sensor_msgs/Image`, and BlueOS `foxglove.CompressedVideo`."""
    parts = name.replace("::", "/").replace(".", "/").split("/")
    package = "foxglove_msgs" if parts[0] == "foxglove" else parts[0]
    return f"{package}/msg/{parts[-1]}"


@cache
def _typestore(serialization: str) -> Any:
    if serialization not in ("cdr", "ros1"):
        raise P2uieError(f"its messages are in {serialization}, and only cdr, ros1 and protobuf can be read")
    # The message types that are opened here have not changed between releases.
    return get_typestore(Stores.ROS1_NOETIC if serialization == "ros1" else Stores.ROS2_HUMBLE)


def _types(topic: Topic) -> tuple[Any, str]:
    store, name = _typestore(topic.serialization), ros2_type(topic.type)
    if name == VIDEO and name not in store.types:
        store.register(get_types_from_msg(_VIDEO_FIELDS, VIDEO))
    return store, name


@cache
def _protobuf_class(name: str, schema: bytes) -> Any:
    from google.protobuf import descriptor_pb2, message_factory

    return message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(schema).file)[name]


def deserialize(message: Message) -> Any:
    topic = message.topic
    try:
        if topic.serialization == "protobuf":
            return _protobuf_class(topic.type, schema_of(topic)).FromString(bytes(message.data))
        store, name = _types(topic)
        return (store.deserialize_ros1 if topic.serialization == "ros1" else store.deserialize_cdr)(message.data, name)
    except P2uieError:
        raise
    except Exception as error:  # the generated readers raise whatever the bad bytes lead to
        raise P2uieError(f"a message is damaged ({reason(error)})") from error


def serialize(topic: Topic, **fields: Any) -> bytes | memoryview:
    """`data` is a flat uint8 array."""
    if topic.serialization == "protobuf":
        fields["data"] = fields["data"].tobytes()
        return _protobuf_class(topic.type, schema_of(topic))(**fields).SerializeToString()
    store, name = _types(topic)
    return (store.serialize_ros1 if topic.serialization == "ros1" else store.serialize_cdr)(
        store.types[name](**fields), name
    )


def stamp_of(message: Message, fields: Any) -> float:
    """When the picture was taken, in seconds, as its message says. A driver may leave it at 0."""
    if message.topic.serialization == "protobuf":
        return fields.timestamp.seconds + fields.timestamp.nanos * 1e-9
    stamp = fields.header.stamp if hasattr(fields, "header") else fields.timestamp
    return stamp.sec + stamp.nanosec * 1e-9
