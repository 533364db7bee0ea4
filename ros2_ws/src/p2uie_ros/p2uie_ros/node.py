"""enhance_node. Callbacks only hand frames over; one worker decodes, enhances and publishes."""

from __future__ import annotations

import logging
import signal
import sys
import threading
import time
from dataclasses import replace
from functools import partial
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.clock import Clock, ClockType
from rclpy.exceptions import ParameterException
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import Header

from p2uie_edge import Enhancer, P2uieError
from p2uie_edge.errors import reason
from p2uie_edge.failsafe import FailsafeEnhancer
from p2uie_edge.frames import Packed
from p2uie_edge.io import ros_images
from p2uie_edge.io.streams import Source, redact_url
from p2uie_edge.io.video.pixels import as_bgr
from p2uie_edge.stereo import Pairer
from p2uie_edge.threads import Mailbox
from p2uie_ros import parameters
from p2uie_ros.camera import Camera
from p2uie_ros.diagnostics import Health

GRAPH_POLL = 0.1  # seconds; Humble has no event for a publisher or subscriber appearing
LOG_EVERY = 5.0  # seconds between complaints about bad frames


class _ToRos(logging.Handler):
    def __init__(self, logger: Any) -> None:
        super().__init__()
        self._logger = logger

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno > logging.INFO:  # rclpy ties a severity to each line that logs
            self._logger.warning(record.getMessage())
        else:
            self._logger.info(record.getMessage())


class _Decoded:
    """A frame from `source`, in place of a message."""

    def __init__(self, header: Any, frame: Any) -> None:
        self.header, self.frame = header, frame


class EnhanceNode(Node):
    def __init__(self) -> None:
        super().__init__("enhance_node")
        logging.getLogger("p2uie_edge").addHandler(_ToRos(self.get_logger()))
        logging.getLogger("p2uie_edge").setLevel(logging.INFO)
        self.settings = settings = parameters.declare(self)
        prefixes = ["left/", "right/"] if settings["stereo"] else [""]
        self._cameras = [
            Camera(self, prefix, settings, partial(self._receive, eye)) for eye, prefix in enumerate(prefixes)
        ]
        self._source = Source(settings["source"]) if settings["source"] else None
        self._health = Health([redact_url(settings["source"]) or camera.topic for camera in self._cameras])
        self._mailbox: Mailbox[list[Any]] = Mailbox(4 if settings["lossless"] else 1, settings["lossless"])
        self._pairer: Pairer[Any] = Pairer(settings["pair_tolerance"])
        self._listening = False
        background = settings["render"] == "guided" and not settings["lossless"]
        load = partial(
            Enhancer, settings["model"], settings["backend"], render=settings["render"], background=background,
            threads=settings["threads"] or None, build=settings["build"],
        )  # fmt: skip
        self._live = FailsafeEnhancer(load, stereo=settings["stereo"])
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # simulated time stands still until a bag plays
        self.create_timer(GRAPH_POLL, self._follow, clock=steady)
        self.create_timer(1.0, self._report, clock=steady)
        self._threads = [
            threading.Thread(target=work) for work in (self._work, *[self._read_source] * bool(self._source))
        ]
        self._follow()
        for thread in self._threads:
            thread.start()

    def _follow(self) -> None:
        listening = any(camera.heard for camera in self._cameras)
        for eye, camera in enumerate(self._cameras):
            camera.follow(listening or self.settings["lossless"])  # subscribing late would lose a replay's first frames
            if not self._listening:
                self._health.hear(eye)
        self._listening = listening

    def _read_source(self) -> None:
        for timed in self._source.frames() if self._source else ():
            if self._listening:
                header = Header(stamp=self.get_clock().now().to_msg(), frame_id=self.settings["frame_id"])
                self._receive(0, _Decoded(header, timed.frame))

    def _receive(self, eye: int, message: Any) -> None:
        self._health.counts["received"] += 1
        self._health.hear(eye)
        ready, orphans = [[message]], list[list[Any]]()
        if self.settings["stereo"]:
            ready, orphans = self._pairer.push(eye, ros_images.seconds(message.header), message)
        if self.settings["lossless"]:
            ready = orphans + ready
        else:
            self._health.counts["dropped"] += len(orphans)
        for messages in ready:
            self._mailbox.put(messages)

    def _work(self) -> None:
        while self.settings["lossless"] and not self._live.load_finished.wait(0.1) and not self._mailbox.closed:
            pass
        while (messages := self._mailbox.get()) and not self._mailbox.closed:
            try:
                if any(camera.heard for camera in self._cameras):
                    self._process(messages)
            except Exception as error:  # no frame may end the node
                self._health.counts["bad"] += 1
                self._health.bad_frame = reason(error)
                self.get_logger().warning(f"skipped a frame: {reason(error)}", throttle_duration_sec=LOG_EVERY)

    def _process(self, messages: list[Any]) -> None:
        started, health, live = time.perf_counter(), self._health, self._live
        pictures = [message and self._decode(message) for message in messages]
        stamp = ros_images.seconds(next(filter(None, messages)).header)
        live.enabled, live.strength = self.settings["enabled"], self.settings["strength"]
        frames = live([picture and replace(picture.frame, disposable=True) for picture in pictures], stamp)
        for camera, message, picture, frame in zip(self._cameras, messages, pictures, frames, strict=True):
            if message:
                camera.publish(message, picture.showing(frame))
                health.counts["published"] += 1
        health.processing.append(time.perf_counter() - started)
        health.latency.append(self.get_clock().now().nanoseconds * 1e-9 - stamp)

    @staticmethod
    def _decode(message: Any) -> ros_images.Picture:
        if isinstance(message, _Decoded):
            return ros_images.Picture(Packed(as_bgr(message.frame)), "bgr8")
        return ros_images.decode(message)

    def _report(self) -> None:
        dropped = self._mailbox.dropped * len(self._cameras)
        status = self._health.status(
            self.get_fully_qualified_name(), self._live, self.settings, dropped, self._listening
        )
        self._diagnostics.publish(
            DiagnosticArray(header=Header(stamp=self.get_clock().now().to_msg()), status=[status])
        )

    def stop(self) -> None:
        self._mailbox.close()
        if self._source:
            self._source.stopped.set()
        for thread in self._threads:
            thread.join()


def main() -> None:
    # rclpy's own handler would end the context under a worker that is still publishing.
    stopping = threading.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: stopping.set())
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = EnhanceNode()
    except (P2uieError, ParameterException) as error:
        sys.exit(f"enhance_node: {error}")
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    try:
        while not stopping.is_set():
            executor.spin_once(GRAPH_POLL)
    finally:
        node.stop()
        node.destroy_node()
        rclpy.shutdown()
