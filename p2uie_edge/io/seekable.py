"""Reading a video or a bag from any position. Positions are seconds from its start."""

from __future__ import annotations

import threading
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import av
import cv2
import numpy as np

from p2uie_edge.bit_depth import BitDepth
from p2uie_edge.errors import P2uieError
from p2uie_edge.frames import Packed
from p2uie_edge.io.video.pixels import blank, fill, planes_of
from p2uie_edge.io.video.reader import VideoReader, first_frame

if TYPE_CHECKING:
    from p2uie_edge.io.bags import Message
    from p2uie_edge.io.bags.camera_topic import CameraFrame

END_OF_TIME = 2**63 - 1  # nanoseconds
LOOK_BACK = 1.0  # seconds before a position, within which a bag's camera usually has a message
RATE_SAMPLE = 16  # messages from which a bag's frame rate is judged


class Placed(NamedTuple):
    frame: av.VideoFrame
    position: float


class SeekableVideo:
    def __init__(self, path: Path) -> None:
        self._path, self.damage = path, ""
        with closing(VideoReader(path)) as reader:
            stream, first = reader.stream, next(reader.frames())
            self.rate, self._start = reader.cameras[stream.index].rate, first.time
            self.duration = (reader.container.duration or 0) / av.time_base
            self._aspect = float(stream.sample_aspect_ratio or 1)
            self._turns = round((first_frame(path, stream.index) or first.frame).rotation / 90) % 4

    def read(self, start: float) -> Generator[Placed, None, None]:
        """From the key frame before `start`, if the container can find it."""
        with closing(VideoReader(self._path)) as reader:
            try:
                if start:
                    reader.container.seek(round((self._start + start) * av.time_base))
                for timed in reader.frames():
                    position = float(timed.time - self._start)
                    self.duration = max(self.duration, position)  # a file that was cut off does not state it
                    yield Placed(timed.frame, position)
            except (av.FFmpegError, P2uieError):
                if not start:  # after a bad seek there are just no frames
                    raise
            if not start:  # decoding from the middle has errors of its own
                self.damage = reader.damage

    def as_shown(self, frame: av.VideoFrame) -> av.VideoFrame:
        """Upright and with square pixels, as a player shows it."""
        if not self._turns and self._aspect == 1:
            return frame
        width = round(frame.width * self._aspect / 2) * 2
        planes = [cv2.resize(plane, (width * plane.shape[1] // frame.width, len(plane))) for plane in planes_of(frame)]
        planes = [np.rot90(plane, self._turns) for plane in planes]
        return fill(blank(planes[0].shape[1], planes[0].shape[0], frame), planes)


def _video_frame(source: CameraFrame, depth: BitDepth) -> av.VideoFrame:
    if isinstance(source.decoded, av.VideoFrame) or not isinstance(source.frame, Packed):
        return source.decoded
    pixels = depth.expand(source.frame).pixels
    deep = pixels.itemsize == 2
    if pixels.shape[2:] != (3,):
        return av.VideoFrame.from_ndarray(pixels.reshape(pixels.shape[:2]), "gray16le" if deep else "gray")
    return av.VideoFrame.from_ndarray(pixels, ("rgb" if source.frame.rgb else "bgr") + ("48le" if deep else "24"))


class SeekableBag:
    """One camera, at the times at which it was recorded. Long reads end early once `stopped` is set."""

    def __init__(self, path: Path, topic: str | None, stopped: threading.Event) -> None:
        from p2uie_edge.io.bags.bag import Bag
        from p2uie_edge.io.bags.camera_topic import CameraTopic
        from p2uie_edge.io.bags.cameras import choose_cameras

        self._path, self._stopped, self._depth = path, stopped, BitDepth()
        self.duration, self.damage = 0.0, ""
        with closing(Bag(path)) as bag:
            (self.topic,) = choose_cameras(bag, [topic] if topic else [])
            camera = CameraTopic(self._depth)
            if not (first := next(camera.frames(bag.messages(self.topic)), None)):
                cause = next(iter(camera.failures), bag.damage or "it is empty")
                raise P2uieError(f"{path}: no frame of {self.topic} could be read ({cause})")
            times = [message.time for message in islice(bag.messages(self.topic), RATE_SAMPLE)]
        self.start = first[1].message.time  # nanoseconds
        rate = 1e9 * (len(times) - 1) / (times[-1] - times[0]) if times[-1] > times[0] else 30
        self.rate = Fraction(min(max(round(rate), 1), 240))
        self._measuring = threading.Thread(target=self._find_duration, name="p2uie-duration")
        self._measuring.start()

    def wait_for_duration(self) -> float:
        """Until then, `duration` grows as the bag is read."""
        self._measuring.join()
        return self.duration

    def _position(self, message: Message) -> float:
        return (message.time - self.start) * 1e-9

    def _messages(self, topic: str | None, since: int) -> Iterator[Message]:
        from p2uie_edge.io.bags.bag import Bag

        with closing(Bag(self._path)) as bag:
            for message in bag.messages(topic, since):
                if self._stopped.is_set():
                    return
                yield message
            self.damage = bag.damage or self.damage

    def _find_duration(self) -> None:
        """It looks ever further back from the bag's end for the camera's last message."""
        with suppress(P2uieError, OSError):  # playing it reports these
            end = 0
            for message in self._messages(None, END_OF_TIME):  # with no index, this reads it all
                end = max(end, message.time)
                if message.topic.name == self.topic:
                    self.duration = max(self.duration, self._position(message))
            since, back = end, round(1e9 * LOOK_BACK)
            while self.start + 1e9 * self.duration < since - 1e9 / self.rate:  # a later frame may have been skipped
                since, back = max(end - back, 0), 8 * back
                for message in self._messages(self.topic, since):
                    self.duration = max(self.duration, self._position(message))

    def read(self, start: float) -> Generator[Placed, None, None]:
        """From the last message before `start`. Video gives frames only from its next key frame."""
        from p2uie_edge.io.bags.camera_topic import CameraTopic

        since = max(self.start + round(1e9 * (start - LOOK_BACK)), 0) if start else 0
        messages, first = self._messages(self.topic, since), list["Message"]()
        for message in messages if start else ():
            if self._position(message) > start:
                first.append(message)
                break
            first = [message]
        camera = CameraTopic(self._depth)
        for _, source in camera.frames(chain(first, messages)):
            self.damage = self.damage or next(iter(camera.failures), "")
            yield Placed(_video_frame(source, self._depth), self._position(source.message))

    def as_shown(self, frame: av.VideoFrame) -> av.VideoFrame:
        return frame
