"""Baselines that do everything but enhance: `python -m p2uie_benchmarks.speed.plain KIND OUTPUT INPUT`."""

from __future__ import annotations

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def photo(output: str, source: str) -> None:
    """With the product's own codec, which is faster than Pillow's and OpenCV's."""
    import imagecodecs

    Path(output).write_bytes(imagecodecs.jpeg8_encode(imagecodecs.jpeg8_decode(Path(source).read_bytes()), 95))


def folder(output: str, source: str) -> None:
    from p2uie_edge.threads import cores

    Path(output).mkdir(exist_ok=True)
    with ThreadPoolExecutor(cores()) as pool:
        list(pool.map(lambda path: photo(f"{output}/{path.name}", str(path)), Path(source).iterdir()))


def video(output: str, source: str) -> None:
    import av

    with av.open(source) as reader, av.open(output, "w") as writer:
        old = reader.streams.video[0]
        new = writer.add_stream("libx264", old.average_rate, {"preset": "veryfast", "crf": "18"})
        new.width, new.height, new.pix_fmt = old.width, old.height, str(old.pix_fmt)
        old.thread_type = new.thread_type = "AUTO"
        for frame in reader.decode(old):
            frame.pict_type = 0
            writer.mux(new.encode(frame))
        writer.mux(new.encode())


def bag(output: str, source: str) -> None:
    """Writes every image twice, as adding a topic does."""
    from rosbags.rosbag2 import Reader, StoragePlugin, Writer

    with Reader(source) as reader, Writer(output, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        (old,) = reader.connections
        topics = [
            writer.add_connection(name, old.msgtype, msgdef=old.msgdef.data, rihs01=old.digest) for name in ("/a", "/b")
        ]
        for _, time, data in reader.messages():
            for topic in topics:
                writer.write(topic, time, data)


def ros(output: str, source: str, *ros_arguments: str) -> None:
    """It passes each message on as bytes, which is the least that a node can do."""
    import rclpy
    from sensor_msgs.msg import Image

    rclpy.init(args=[sys.argv[0], *ros_arguments])
    node = rclpy.create_node("republisher")
    node.create_subscription(Image, source, node.create_publisher(Image, output, 5).publish, 3, raw=True)
    rclpy.spin(node)


if __name__ == "__main__":
    {run.__name__: run for run in (photo, folder, video, bag, ros)}[sys.argv[1]](*sys.argv[2:])
