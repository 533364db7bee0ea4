"""enhance_node. Callbacks only hand frames over; one worker decodes, enhances and publishes."""

from __future__ import annotations

import logging
import signal
import sys
import threading
import time
from dataclasses import dataclass, replace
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
from p2uie_edge.bit_depth import BitDepth
from p2uie_edge.controls import Controls
from p2uie_edge.errors import reason
from p2uie_edge.failsafe import FailsafeEnhancer
from p2uie_edge.frames import Packed
from p2uie_edge.io import ros_images
from p2uie_edge.io.addresses import redact_url
from p2uie_edge.io.streams.source import Source
from p2uie_edge.io.video.pixels import as_bgr
from p2uie_edge.pairing import Pair, Pairer
from p2uie_edge.temporal.scenes import Scenes
from p2uie_edge.threads import Mailbox
from p2uie_ros import parameters
from p2uie_ros.camera import CameraTopics, ImageOutput
from p2uie_ros.diagnostics import Health

GRAPH_POLL = 0.1  # seconds; Humble has no event for a publisher or subscriber appearing
IDLE = 1.0  # seconds without a frame from either eye, after which none waits for a partner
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


@dataclass(frozen=True)
class _StreamFrame:
    """A frame from `source`, in place of a message."""

    header: Any
    frame: Any


@dataclass(frozen=True)
class _Job:
    """What the cameras took at one moment."""

    messages: dict[int, Any]  # by the camera's index; a stereo frame without a partner is alone here
    time: float


def _decode(message: Any) -> ros_images.Picture:
    if isinstance(message, _StreamFrame):
        return ros_images.Picture(Packed(as_bgr(message.frame)), "bgr8")
    return ros_images.decode(message)


class EnhanceNode(Node):
    def __init__(self) -> None:
        super().__init__("enhance_node")
        logging.getLogger("p2uie_edge").addHandler(_ToRos(self.get_logger()))
        logging.getLogger("p2uie_edge").setLevel(logging.INFO)
        self.settings = settings = parameters.declare(self)
        prefixes = ["left/", "right/"] if settings["stereo"] else [""]
        self._cameras = [
            CameraTopics(self, prefix, settings, partial(self._receive, eye)) for eye, prefix in enumerate(prefixes)
        ]
        self._source = Source(settings["source"]) if settings["source"] else None
        self._pairer = Pairer[Any](settings["pair_tolerance"]) if settings["stereo"] else None
        inputs = [self._source.name] if self._source else [camera.topic for camera in self._cameras]
        self._health = Health(inputs, self._pairer)
        # A callback that waited for room would also stall diagnostics and Ctrl-C, so a replay's queue has no limit.
        self._mailbox: Mailbox[_Job] = Mailbox(sys.maxsize if settings["lossless"] else 1)
        self._depth = BitDepth(settings["bits"] or None)  # the node's own, since frames that pass through need it too
        self._listening, self._last_arrival = False, time.monotonic()
        background = settings["render"] == "guided" and not settings["lossless"]
        scenes = Scenes()  # one history for the tracking picture and snow removal
        load = partial(
            Enhancer, settings["model"], settings["backend"], render=settings["render"], background=background,
            threads=settings["threads"] or None, build=settings["build"], desnow=settings["desnow"], scenes=scenes,
        )  # fmt: skip
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # simulated time stands still until a bag plays
        self.create_timer(GRAPH_POLL, self._update_subscriptions, clock=steady)
        self.create_timer(GRAPH_POLL, self._release_overdue, clock=steady)
        self.create_timer(1.0, self._report, clock=steady)
        self._update_subscriptions()
        self.viewing = FailsafeEnhancer(load, stereo=settings["stereo"])
        load_tracking = partial(Enhancer, purpose="tracking", threads=settings["threads"] or None, scenes=scenes)
        self.tracking = FailsafeEnhancer(load_tracking, stereo=settings["stereo"])
        self._threads = [threading.Thread(target=self._work)]
        if self._source:
            self._threads.append(threading.Thread(target=self._read_source, args=[self._source]))
        for thread in self._threads:
            thread.start()

    @property
    def _has_subscribers(self) -> bool:
        return any(camera.has_subscribers for camera in self._cameras)

    def _update_subscriptions(self) -> None:
        listening = self._has_subscribers
        for eye, camera in enumerate(self._cameras):
            # Subscribing late would lose a replay's first frames.
            camera.update_subscriptions(listening or self.settings["lossless"])
            if not self._listening:
                self._health.reset_silence(eye)
        self._listening = listening

    def _release_overdue(self) -> None:
        for camera in self._cameras:
            camera.info.release_overdue()
        if self._pairer and time.monotonic() - self._last_arrival > IDLE:  # as when a bag has ended
            self._queue(self._pairer.flush())

    def _read_source(self, source: Source) -> None:
        for timed in source.frames():
            if self._listening:
                header = Header(stamp=self.get_clock().now().to_msg(), frame_id=self.settings["frame_id"])
                try:
                    self._receive(0, _StreamFrame(header, timed.frame))
                except Exception as error:  # no frame may end the stream
                    self._skip(error)

    def _receive(self, eye: int, message: Any) -> None:
        self._health.counts["received"] += 1
        self._health.reset_silence(eye)
        self._cameras[eye].info.add_image(message)
        stamp, self._last_arrival = ros_images.seconds(message.header), time.monotonic()
        if self._pairer:
            self._queue(self._pairer.push(eye, stamp, message, self._last_arrival))
        else:
            self._mailbox.put(_Job({eye: message}, stamp))

    def _queue(self, pairs: list[Pair[Any]]) -> None:
        for pair in pairs:
            if pair.orphan and not self.settings["lossless"]:
                self._health.counts["dropped"] += 1
            else:
                messages = {eye: message for eye, message in enumerate((pair.left, pair.right)) if message}
                self._mailbox.put(_Job(messages, pair.time))

    def _work(self) -> None:
        for failsafe in self.viewing, self.tracking:
            while self.settings["lossless"] and not failsafe.load_finished.wait(0.1) and not self._mailbox.closed:
                pass
        while (job := self._mailbox.get()) and not self._mailbox.closed:
            try:
                if self._has_subscribers:
                    self._process(job)
            except Exception as error:  # no frame may end the node
                self._skip(error)
            for eye, message in job.messages.items():
                self._cameras[eye].info.finish_image(message)

    def _skip(self, error: Exception) -> None:
        self._health.counts["bad"] += 1
        self._health.bad_frame = reason(error)
        self.get_logger().warning(f"skipped a frame: {reason(error)}", throttle_duration_sec=LOG_EVERY)

    def _process(self, job: _Job) -> None:
        started, health = time.perf_counter(), self._health
        decoded = ros_images.with_bits([_decode(message) for message in job.messages.values()], self._depth)
        pictures = dict(zip(job.messages, decoded, strict=True))
        self.viewing.controls = Controls(**{name: self.settings[name] for name in parameters.CONTROLS})
        # The colour picture comes last, since it is corrected in place.
        self._publish(job, pictures, self.tracking, [camera.tracking for camera in self._cameras])
        self._publish(job, pictures, self.viewing, [camera.enhanced for camera in self._cameras])
        health.counts["published"] += len(job.messages)
        health.processing.append(time.perf_counter() - started)
        if stamp := ros_images.seconds(job.messages[min(job.messages)].header):
            health.latency.append(self.get_clock().now().nanoseconds * 1e-9 - stamp)

    def _publish(
        self, job: _Job, pictures: dict[int, ros_images.Picture], failsafe: FailsafeEnhancer, outputs: list[ImageOutput]
    ) -> None:
        if not any(output.has_subscribers for output in outputs):
            return
        failsafe.enabled = self.settings["enabled"]
        frames = {eye: replace(picture.frame, disposable=True) for eye, picture in pictures.items()}
        results = failsafe([frames.get(eye) for eye in range(len(outputs))], job.time)
        for eye, picture in pictures.items():
            outputs[eye].publish(job.messages[eye], picture.showing(results[eye]))

    def _report(self) -> None:
        dropped = self._mailbox.dropped * len(self._cameras) + (self._source.lost if self._source else 0)
        status = self._health.status(
            self.get_fully_qualified_name(), self.viewing, self.tracking, self.settings, dropped, self._listening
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


def _init_ros() -> None:
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        # rcl quotes the arguments that it refuses, and they may be an address or pieces of one.
        if any("source:=" in word or redact_url(word.rpartition(":=")[2]).endswith("...") for word in sys.argv):
            form = """-p 'source:="rtsp://..."'"""
            raise P2uieError(f"ROS cannot parse the arguments; give a camera's address in quotes, as {form}") from None
        raise P2uieError(f"ROS cannot start: {reason(error)}") from None


def main() -> None:
    # rclpy's own handler would end the context under a worker that is still publishing.
    stopping = threading.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: stopping.set())
    try:
        _init_ros()
        node = EnhanceNode()
    except (P2uieError, ParameterException) as error:
        sys.exit(f"enhance_node: {error}")
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    with node.viewing, node.tracking:
        try:
            while not stopping.is_set():
                executor.spin_once(GRAPH_POLL)
        finally:
            node.stop()
            node.destroy_node()
            rclpy.shutdown()
