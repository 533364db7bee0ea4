"""Latency from camera to viewer, through the ROS node and the RTP relay. Both stay on this machine's loopback."""

from __future__ import annotations

import logging
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from array import array
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np

from p2uie_benchmarks.machine import peak_megabytes
from p2uie_benchmarks.speed.rows import Row, against, row
from p2uie_benchmarks.speed.timing import CAMERA_HZ, camera_clock
from p2uie_benchmarks.speed.workload import Workload
from p2uie_edge import P2uieError
from p2uie_edge.io.addresses import endpoint
from p2uie_edge.io.streams.outputs import Relay
from p2uie_edge.io.streams.source import Source
from p2uie_edge.io.video.pixels import as_yuv, planar
from p2uie_edge.io.video.reader import Timed

WARM_UP = 6  # seconds, for the model to load and ROS to connect
BITS, BLOCK = 16, 16  # a frame's number, in black and white blocks that survive coding and enhancing
DROPS = 0.5, 3  # seconds of silence: too short for the source to reconnect, and long enough
PLAIN = "-m", "p2uie_benchmarks.speed.plain"
# It only decodes and encodes, with the relay's own settings, and with no queue, jitter buffer or clock to wait for.
GSTREAMER = """
    udpsrc address=127.0.0.1 port={} buffer-size=4194304 caps=application/x-rtp,encoding-name=H264,payload=96
    ! rtph264depay ! avdec_h264 thread-type=slice
    ! x264enc tune=zerolatency speed-preset=ultrafast bitrate=6000 vbv-buf-capacity=250 key-int-max=30
    ! rtph264pay config-interval=-1 mtu=1200 ! udpsink host=127.0.0.1 port={} sync=false
"""
log = logging.getLogger(__name__)


@contextmanager
def child_process(*command: str) -> Iterator[int]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
        try:
            yield child.pid
        finally:
            child.kill()


def _resident_megabytes(pid: int) -> float:
    """Of a process and its children."""
    children = []
    for task in Path(f"/proc/{pid}/task").glob("*"):
        with suppress(OSError):  # the thread has ended
            children += (task / "children").read_text().split()
    return sum(peak_megabytes(process, "VmRSS") or 0 for process in (str(pid), *children))


def measure_latency(
    send: Callable[[int], None], arrived: dict[int, float], seconds: float, pid: int
) -> tuple[list[float], dict[str, Any]]:
    """Sends at 30 Hz, and returns the latencies after the warm-up."""
    sent, memory, count = {}, [], round((WARM_UP + seconds) * CAMERA_HZ)
    for index, now in camera_clock(count + CAMERA_HZ // 2):  # the extra frames push the last ones out of the codecs
        sent[index] = now
        send(index)
        if index % CAMERA_HZ == 0 and index >= WARM_UP * CAMERA_HZ:
            memory.append(_resident_megabytes(pid))
    counted = range(WARM_UP * CAMERA_HZ, count)
    latencies = [arrived[index] - sent[index] for index in counted if index in arrived]
    if len(latencies) < 2:
        raise P2uieError("no frame came back")
    early, late = (round(1e3 * float(np.median(half)), 2) for half in np.array_split(latencies, 2))
    more = {"hz": round(len(latencies) / seconds, 2), "lost": len(counted) - len(latencies), "host_mb": memory[-1]}
    return latencies, more | {"first_host_mb": memory[0], "first_half_p50_ms": early, "second_half_p50_ms": late}


def free_address() -> str:
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return f"rtp://127.0.0.1:{probe.getsockname()[1]}"


def has_gstreamer() -> bool:
    return bool(shutil.which("gst-inspect-1.0")) and not any(
        subprocess.run(["gst-inspect-1.0", "--exists", element]).returncode
        for element in ("rtph264depay", "avdec_h264", "x264enc")
    )


def gstreamer_command(source: str, output: str) -> list[str]:
    return ["gst-launch-1.0", "-q", *GSTREAMER.format(endpoint(source)[1], endpoint(output)[1]).split()]


def _enhancing(options: list[str], source: str, output: str) -> list[str]:
    return [sys.executable, "-m", "p2uie_edge", "enhance", source, "-o", output, *options]


def stream(workload: Workload) -> Iterator[Row]:
    for size in workload.sizes:
        frames = [planar(av.VideoFrame.from_ndarray(frame, "bgr24")) for frame in workload.frames(size)]
        rows = [
            time_relay(subject.model, frames, workload, partial(_enhancing, subject.options())) | subject.labels()
            for subject in workload.subjects
        ]
        if has_gstreamer():
            yield from against(time_relay("GStreamer relay", frames, workload, gstreamer_command), rows)
        else:
            log.warning("The stream's baseline needs: sudo apt install gstreamer1.0-{tools,libav,plugins-{good,ugly}}")
            yield from rows


def time_relay(
    name: str, frames: list[av.VideoFrame], workload: Workload, command: Callable[[str, str], list[str]]
) -> Row:
    """`command` is given the address to listen on, then the one to send to."""
    input_address, output_address, arrived = free_address(), free_address(), dict[int, float]()
    viewer = Source(output_address)

    def send(camera: Relay, index: int) -> None:
        frame = frames[index % len(frames)]
        frame.make_writable()
        as_yuv(frame).planes[0][:BLOCK, : BITS * BLOCK] = np.repeat(16 + 219 * (index >> np.arange(BITS) & 1), BLOCK)
        camera.write(Timed(frame, Fraction(index, CAMERA_HZ), Fraction(1, CAMERA_HZ)))

    def watch() -> None:
        for timed in viewer.frames():
            bits = as_yuv(timed.frame).planes[0][BLOCK // 2, BLOCK // 2 : BITS * BLOCK : BLOCK] > 125
            arrived.setdefault(int(bits @ 2 ** np.arange(BITS)), time.perf_counter())

    def recovery_time(pause: float) -> float:
        """Seconds from a restarted camera's first frame to a picture at the viewer."""
        time.sleep(pause)
        arrived.clear()
        with closing(Relay(input_address)) as camera:
            start = time.perf_counter()
            for index, _ in camera_clock(10 * CAMERA_HZ):
                send(camera, index)
                if arrived:
                    return min(arrived.copy().values()) - start
        raise P2uieError("the picture did not come back after a drop")

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        with child_process(*command(input_address, output_address)) as pid:
            with closing(Relay(input_address)) as camera:
                latencies, more = measure_latency(partial(send, camera), arrived, workload.seconds or 5, pid)
            more["back_after_drop_ms"] = round(1e3 * max(recovery_time(pause) for pause in DROPS))
            viewer.stopped.set()
    finally:
        viewer.stopped.set()
        watcher.join()
    return row("stream", name, (frames[0].width, frames[0].height), latencies, **more)


def ros(workload: Workload) -> Iterator[Row]:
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
        for size in workload.sizes:
            rows = [_republished("republishing node", size, workload, [*PLAIN, "ros", "enhanced/image", "image_raw"])]
            for subject in workload.subjects:
                values = {"model": subject.model, "backend": subject.backend, "threads": subject.threads or 0}
                node = ["-c", "from p2uie_ros.node import main; main()", "--ros-args"]
                node += [word for name, value in values.items() for word in ("-p", f"{name}:={value}")]
                rows.append(_republished(subject.model, size, workload, node) | subject.labels())
                both = _republished(f"{subject.model} and tracking", size, workload, node, tracking=True)
                rows.append(both | subject.labels())
            yield from against(rows[0], rows[1:])
    finally:
        rclpy.shutdown()


def _republished(
    name: str, size: tuple[int, int], workload: Workload, command: list[str], tracking: bool = False
) -> Row:
    """With `tracking`, a frame has arrived once both of its pictures have."""
    import rclpy
    from rclpy.executors import SingleThreadedExecutor
    from sensor_msgs.msg import Image

    node, executor, arrived = rclpy.create_node("bench"), SingleThreadedExecutor(), dict[int, float]()
    shape = {"width": size[0], "height": size[1], "step": 3 * size[0], "encoding": "bgr8"}
    images = [Image(data=array("B", frame.tobytes()), **shape) for frame in workload.frames(size)]
    camera = node.create_publisher(Image, "image_raw", 5)
    topics = ["enhanced/image", "enhanced/image_tracking"] if tracking else ["enhanced/image"]
    pictures = Counter[int]()

    def receive(image: Any) -> None:
        index = int(image.header.frame_id)
        pictures[index] += 1
        if pictures[index] == len(topics):
            arrived[index] = time.perf_counter()

    for topic in topics:
        node.create_subscription(Image, topic, receive, 5)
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
        with child_process(sys.executable, *command) as pid:
            latencies, more = measure_latency(send, arrived, workload.seconds or 5, pid)
    finally:
        done.set()
        spinner.join()
        node.destroy_node()
    return row("ros", name, size, latencies, **more)
