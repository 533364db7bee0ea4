"""Latency from camera to viewer, through the ROS node and the RTP relay. Both stay on this machine's loopback."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import threading
import time
from array import array
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np

from p2uie_benchmarks.machine import peak_megabytes
from p2uie_benchmarks.speed.rows import Row, against, row
from p2uie_benchmarks.speed.setup import Setup
from p2uie_edge import P2uieError
from p2uie_edge.io.streams import Sink, Source
from p2uie_edge.io.video.pixels import as_yuv, planar
from p2uie_edge.io.video.reader import Timed

HZ, WARM_UP = 30, 6  # seconds, for the model to load and the graph to settle
BITS, BLOCK = 16, 16  # a frame's number, in black and white blocks that survive coding and enhancing
DROPS = 0.5, 3  # seconds of silence: too short for the source to reconnect, and long enough
PLAIN = "-m", "p2uie_benchmarks.speed.plain"


@contextmanager
def _child(*arguments: str) -> Iterator[int]:
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL) as child:
        try:
            yield child.pid
        finally:
            child.kill()


def _film(
    send: Callable[[int], None], arrived: dict[int, float], seconds: float, pid: int
) -> tuple[list[float], dict[str, Any]]:
    """Sends at 30 Hz, and returns the latencies after the warm-up."""
    sent, memory, start, count = {}, [], time.perf_counter(), round((WARM_UP + seconds) * HZ)
    for index in range(count + HZ // 2):  # the extra frames push the last ones out
        time.sleep(max(0.0, start + index / HZ - time.perf_counter()))
        sent[index] = time.perf_counter()
        send(index)
        if index % HZ == 0 and index >= WARM_UP * HZ:
            memory.append(peak_megabytes(pid, "VmRSS"))
    counted = range(WARM_UP * HZ, count)
    latencies = [arrived[index] - sent[index] for index in counted if index in arrived]
    if len(latencies) < 2:
        raise P2uieError("no frame came back")
    early, late = (round(1e3 * float(np.median(half)), 2) for half in np.array_split(latencies, 2))
    more = {"hz": round(len(latencies) / seconds, 2), "lost": len(counted) - len(latencies), "host_mb": memory[-1]}
    return latencies, more | {"first_host_mb": memory[0], "first_half_p50_ms": early, "second_half_p50_ms": late}


def _free_address() -> str:
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return f"rtp://127.0.0.1:{probe.getsockname()[1] & ~1}"


def stream(setup: Setup) -> Iterator[Row]:
    for size in setup.sizes:
        frames = [planar(av.VideoFrame.from_ndarray(frame, "bgr24")) for frame in setup.frames(size)]
        rows = [_relayed("plain relay", frames, setup, lambda a, b: [*PLAIN, "stream", a, b])]
        for subject in setup.subjects:
            options = subject.options()
            command = lambda a, b: ["-m", "p2uie_edge", "enhance", a, "-o", b, *options]  # noqa: B023, E731
            rows.append(_relayed(subject.model, frames, setup, command) | subject.labels())
        yield from against(rows[0], rows[1:])


def _relayed(name: str, frames: list[av.VideoFrame], setup: Setup, command: Callable[[str, str], list[str]]) -> Row:
    there, back, arrived = _free_address(), _free_address(), dict[int, float]()
    viewer = Source(back)

    def send(camera: Sink, index: int) -> None:
        frame = frames[index % len(frames)]
        frame.make_writable()
        as_yuv(frame).planes[0][:BLOCK, : BITS * BLOCK] = np.repeat(16 + 219 * (index >> np.arange(BITS) & 1), BLOCK)
        camera.write(Timed(frame, Fraction(index, HZ), Fraction(1, HZ)), Fraction(HZ))

    def watch() -> None:
        for timed in viewer.frames():
            bits = as_yuv(timed.frame).planes[0][BLOCK // 2, BLOCK // 2 : BITS * BLOCK : BLOCK] > 125
            arrived.setdefault(int(bits @ 2 ** np.arange(BITS)), time.perf_counter())

    def comeback(pause: float) -> float:
        """Seconds from a restarted camera's first frame to a picture at the viewer."""
        time.sleep(pause)
        arrived.clear()
        with closing(Sink(there, None, False)) as camera:
            start = time.perf_counter()
            for index in range(10 * HZ):
                time.sleep(max(0.0, start + index / HZ - time.perf_counter()))
                send(camera, index)
                if arrived:
                    return min(arrived.copy().values()) - start
        raise P2uieError("the picture did not come back after a drop")

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        with _child(*command(there, back)) as pid:
            with closing(Sink(there, None, False)) as camera:
                latencies, more = _film(partial(send, camera), arrived, setup.seconds or 5, pid)
            more["back_after_drop_ms"] = round(1e3 * max(comeback(pause) for pause in DROPS))
            viewer.stopped.set()
    finally:
        viewer.stopped.set()
        watcher.join()
    return row("stream", name, (frames[0].width, frames[0].height), latencies, **more)


def ros(setup: Setup) -> Iterator[Row]:
    try:
        import rclpy
        from ament_index_python import get_package_share_directory

        config = Path(get_package_share_directory("p2uie_ros"), "config")
    except (ImportError, LookupError) as error:
        raise P2uieError("the ros interface needs the node: build ros2_ws and source its install/setup.bash") from error
    # Away from the robot's own graph, and off its network.
    os.environ.update(ROS_DOMAIN_ID="87", ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_LOCALHOST_ONLY="1")
    os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(config / "fastdds_shm_localhost.xml")
    rclpy.init()
    try:
        for size in setup.sizes:
            rows = [_republished("republishing node", size, setup, [*PLAIN, "ros", "image_raw", "enhanced/image"])]
            for subject in setup.subjects:
                values = {"model": subject.model, "backend": subject.backend, "threads": subject.threads or 0}
                node = ["-c", "from p2uie_ros.node import main; main()", "--ros-args"]
                node += [word for name, value in values.items() for word in ("-p", f"{name}:={value}")]
                rows.append(_republished(subject.model, size, setup, node) | subject.labels())
            yield from against(rows[0], rows[1:])
    finally:
        rclpy.shutdown()


def _republished(name: str, size: tuple[int, int], setup: Setup, command: list[str]) -> Row:
    import rclpy
    from rclpy.executors import SingleThreadedExecutor
    from sensor_msgs.msg import Image

    node, executor, arrived = rclpy.create_node("bench"), SingleThreadedExecutor(), dict[int, float]()
    shape = {"width": size[0], "height": size[1], "step": 3 * size[0], "encoding": "bgr8"}
    images = [Image(data=array("B", frame.tobytes()), **shape) for frame in setup.frames(size)]
    camera = node.create_publisher(Image, "image_raw", 5)
    node.create_subscription(
        Image, "enhanced/image", lambda m: arrived.setdefault(int(m.header.frame_id), time.perf_counter()), 5
    )
    executor.add_node(node)
    done = threading.Event()

    def spin() -> None:
        while not done.is_set():
            executor.spin_once(0.1)

    def send(index: int) -> None:
        image = images[index % len(images)]
        image.header.stamp, image.header.frame_id = node.get_clock().now().to_msg(), str(index)
        camera.publish(image)

    spinner = threading.Thread(target=spin)
    spinner.start()
    try:
        with _child(*command) as pid:
            latencies, more = _film(send, arrived, setup.seconds or 5, pid)
    finally:
        done.set()
        spinner.join()
        node.destroy_node()
    return row("ros", name, size, latencies, **more)
