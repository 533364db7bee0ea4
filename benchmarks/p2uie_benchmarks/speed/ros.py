"""Delay through the ROS node, beside a node that only republishes. Both stay on this machine's loopback."""

from __future__ import annotations

import os
import sys
import threading
import time
from array import array
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from p2uie_benchmarks.speed.latency import Link, child_process, feed_in_turns
from p2uie_benchmarks.speed.rows import Row, against, row
from p2uie_benchmarks.speed.workload import FULL_HD, Workload
from p2uie_edge import P2uieError

COLOUR, TRACKING = "enhanced/image", "enhanced/image_tracking"
# Otherwise glibc gives the baseline fresh pages for every frame, and faulting them in costs more than enhancing does.
REUSE_MEMORY = f"MALLOC_MMAP_THRESHOLD_={32 << 20}", f"MALLOC_TRIM_THRESHOLD_={512 << 20}"


class _Contender(NamedTuple):
    name: str
    command: list[str]
    topics: list[str]  # a frame has arrived once its picture has on each of these
    labels: Row


def _contenders(workload: Workload) -> Iterator[_Contender]:
    republisher = [
        "env",
        *REUSE_MEMORY,
        sys.executable,
        "-m",
        "p2uie_benchmarks.speed.plain",
        "ros",
        COLOUR,
        "image_raw",
        "--ros-args",
    ]
    yield _Contender("republishing node", republisher, [COLOUR], {})
    for subject in workload.subjects:
        values = {"model": subject.model, "backend": subject.backend, "threads": subject.threads or 0}
        node = [sys.executable, "-c", "from p2uie_ros.node import main; main()", "--ros-args"]
        node += [word for name, value in values.items() for word in ("-p", f"{name}:={value}")]
        yield _Contender(subject.model, node, [COLOUR], subject.labels())
        yield _Contender(f"{subject.model} and tracking", node, [COLOUR, TRACKING], subject.labels())


@contextmanager
def _link(contender: _Contender, namespace: str, images: list[Any]) -> Iterator[Link]:
    import rclpy
    from rclpy.executors import SingleThreadedExecutor
    from sensor_msgs.msg import Image

    node, executor = rclpy.create_node("bench", namespace=namespace), SingleThreadedExecutor()
    camera = node.create_publisher(Image, "image_raw", 5)
    pictures, arrived, done = Counter[int](), dict[int, float](), threading.Event()

    def send(number: int) -> None:
        image = images[number % len(images)]
        image.header.stamp, image.header.frame_id = node.get_clock().now().to_msg(), str(number)
        camera.publish(image)

    def receive(image: Any) -> None:
        number = int(image.header.frame_id)
        pictures[number] += 1
        if pictures[number] == len(contender.topics):
            arrived[number] = time.perf_counter()

    def spin() -> None:
        while not done.is_set():
            executor.spin_once(0.1)

    for topic in contender.topics:
        node.create_subscription(Image, topic, receive, 5)
    executor.add_node(node)
    spinner = threading.Thread(target=spin)
    spinner.start()
    try:
        with child_process(*contender.command, "-r", f"__ns:={namespace}") as pid:
            yield Link(pid, lambda: nullcontext(send), arrived)
    finally:
        done.set()
        spinner.join()
        node.destroy_node()


def ros(workload: Workload) -> Iterator[Row]:
    try:
        import rclpy
        from ament_index_python import get_package_share_directory
        from sensor_msgs.msg import Image

        config = Path(get_package_share_directory("p2uie_ros"), "config")
    except (ImportError, LookupError) as error:
        raise P2uieError("the ros interface needs the node: build ros2_ws and source its install/setup.bash") from error
    # Away from the robot's own graph, and off its network.
    os.environ.update(ROS_DOMAIN_ID="87", ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_LOCALHOST_ONLY="1")
    os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(config / "fastdds_shm_localhost.xml")
    contenders = list(_contenders(workload))
    rclpy.init()
    try:
        for size in workload.sizes or [FULL_HD]:
            shape = {"width": size[0], "height": size[1], "step": 3 * size[0], "encoding": "bgr8"}
            images, rows = [Image(data=array("B", frame.tobytes()), **shape) for frame in workload.frames(size)], []
            with ExitStack() as running:
                links = [running.enter_context(_link(each, f"/bench{i}", images)) for i, each in enumerate(contenders)]
                feed_in_turns(links, workload.seconds or 5)
                for contender, link in zip(contenders, links, strict=True):
                    delays, columns = link.results()
                    rows.append(row("ros", contender.name, size, delays, **columns, **contender.labels))
            yield from against(rows[0], rows[1:])
    finally:
        rclpy.shutdown()
