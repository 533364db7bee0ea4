"""Small bags, written and read back with rosbags' own writers and readers."""

import cv2
import numpy as np
from helpers import dive, enhance
from rosbags import interfaces, rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

FRAMES, START = 12, 1_700_000_000_123_456_789
KINDS = ["mcap", "sqlite3", "ros1"]
FOREVER = interfaces.QosTime(0, 0)
BEST_EFFORT = interfaces.Qos(
    interfaces.QosHistory.KEEP_LAST, 5, interfaces.QosReliability.BEST_EFFORT, interfaces.QosDurability.VOLATILE,
    FOREVER, FOREVER, interfaces.QosLiveliness.AUTOMATIC, FOREVER, False,
)  # fmt: skip


def record(path, kind, cameras=("/cam/image_raw",), frames=range(FRAMES), version=8, compression=None, bad=None):
    ros1 = kind == "ros1"
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    store.register(get_types_from_msg("float64 metres", "rov_msgs/msg/Depth"))
    types, path = store.types, path.with_suffix(".bag" if ros1 else "")
    writer = (
        rosbag1.Writer(path)
        if ros1
        else rosbag2.Writer(path, version=version, storage_plugin=rosbag2.StoragePlugin[kind.upper()])
    )
    if compression:
        writer.set_compression(
            *(
                [writer.CompressionFormat[compression]]
                if ros1
                else [rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD]
            )
        )
    connections = {}

    def write(topic, time, message):
        if topic not in connections:
            extra = {"latching": 1} if ros1 else {"offered_qos_profiles": [BEST_EFFORT]}
            connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store, **extra)
        writer.write(
            connections[topic],
            time,
            (store.serialize_ros1 if ros1 else store.serialize_cdr)(message, message.__msgtype__),
        )

    with writer:
        for index in frames:
            time = START + index * 33_333_333
            stamp = types["builtin_interfaces/msg/Time"](*divmod(time - 5_000_000, 10**9))
            header = types["std_msgs/msg/Header"](*[index] * ros1, stamp, "optical")
            write("/depth", time, types["rov_msgs/msg/Depth"](index / 2))
            for camera in cameras:
                pixels = dive(index=index)
                if camera.endswith("compressed"):
                    write(
                        camera,
                        time + 1,
                        types["sensor_msgs/msg/CompressedImage"](
                            header, "jpeg", cv2.imencode(".jpg", pixels)[1].ravel()
                        ),
                    )
                else:
                    data = pixels.ravel()[: 99 if index == bad else None]
                    write(camera, time + 1, types["sensor_msgs/msg/Image"](header, 90, 160, "bgr8", 0, 480, data))
                roi = types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
                info = types["sensor_msgs/msg/CameraInfo"](
                    header, 90, 160, "plumb_bob", np.zeros(5), np.ones(9), np.ones(9), np.ones(12), 0, 0, roi
                )
                write(f"/{camera.split('/')[1]}/camera_info", time + 2, info)
    return path


def contents(path):
    """Each topic's connection details, and its messages as time, bytes and value."""
    with AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as reader:
        topics = {c.topic: ((c.msgtype, c.msgdef, c.digest, c.ext), []) for c in reader.connections}
        for connection, time, data in reader.messages():
            topics[connection.topic][1].append((time, bytes(data), reader.deserialize(data, connection.msgtype)))
        assert reader.message_count == sum(len(messages) for _, messages in topics.values())
    return topics


def plain(topic):
    return topic[0], [message[:2] for message in topic[1]]


def run(source, code=0, **options):
    output = source.with_stem("out")
    assert enhance(source, output=output, **options) == code
    return output


def record_images(path, images):
    """An MCAP bag of (topic, nanoseconds, pixels, encoding)."""
    store, connections = get_typestore(Stores.ROS2_HUMBLE), {}
    with rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin.MCAP) as writer:
        for topic, time, pixels, encoding in images:
            stamp = store.types["builtin_interfaces/msg/Time"](*divmod(time, 10**9))
            header = store.types["std_msgs/msg/Header"](stamp, "optical")
            data = np.ascontiguousarray(pixels).view(np.uint8).ravel()
            image = store.types["sensor_msgs/msg/Image"](header, *pixels.shape[:2], encoding, 0, pixels[0].nbytes, data)
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, image.__msgtype__, typestore=store)
            writer.write(connections[topic], time, store.serialize_cdr(image, image.__msgtype__))
    return path


def pictures(topic):
    """The pixels of an Image topic from `contents`."""
    return [
        image.data.view(np.uint16 if "16" in image.encoding else np.uint8).reshape(image.height, image.width, -1)
        for _, _, image in topic[1]
    ]


def overwrite(file, position, data):
    with file.open("rb+") as handle:
        handle.seek(position)
        handle.write(data)
