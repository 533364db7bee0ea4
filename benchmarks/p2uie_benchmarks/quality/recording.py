"""Short stretches from all through a video, a bag or a run of photos, read without decoding what lies between."""

from __future__ import annotations

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from p2uie_edge.bit_depth import BitDepth
from p2uie_edge.frames import Frame, as_picture, shrink
from p2uie_edge.io.files import kind_of
from p2uie_edge.io.sampling import all_frames, full_range
from p2uie_edge.io.seekable import Placed, SeekableBag, SeekableVideo
from p2uie_edge.io.video.pixels import as_bgr, blank, fill, planes_of
from p2uie_edge.io.video.reader import VideoReader

if TYPE_CHECKING:
    from p2uie_edge.io.bags import Message
    from p2uie_edge.io.bags.bag import Bag

NEAR = 2.0  # seconds; decoding this far ahead is quicker than seeking
ROUNDING = 0.002  # seconds by which a container may have rounded a frame's time
FASTEST = 240  # frames a second; a file that states more has given its clock's rate instead


class Shot(NamedTuple):
    position: float  # seconds from the start, or a photo's number from 0
    picture: np.ndarray  # BGR uint8


def _resized(plane: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.resize(plane, size, interpolation=cv2.INTER_CUBIC) if size[0] > plane.shape[1] else shrink(plane, *size)


def _bgr(frame: Frame, size: tuple[int, int]) -> np.ndarray:
    return _resized(cv2.cvtColor(as_picture(frame, max(size)), cv2.COLOR_RGB2BGR), size)


def clock_time(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


class Recording(ABC):
    duration: float
    rate: float
    size: tuple[int, int]

    @abstractmethod
    def stretches(
        self, starts: Sequence[float], length: int, size: tuple[int, int], slack: float = 0
    ) -> Generator[list[Shot], None, None]:
        """`length` frames from each of the rising `starts`, or as many as there are. No frame is given twice.

        A stretch may begin up to `slack` seconds early, at a key frame, which saves decoding.
        """

    def label(self, position: float) -> str:
        return clock_time(position)

    def scaled(self, longest: int) -> tuple[int, int]:
        """Its size with this longest side. Video needs the sides to be even."""
        width, height = (2 * max(1, round(side * longest / max(self.size) / 2)) for side in self.size)
        return width, height


class Photos(Recording):
    """Taken to be a second apart."""

    def __init__(self, photos: list[Path]) -> None:
        self._photos, self.duration, self.rate = photos, len(photos), 1
        self.size = next(all_frames(photos[:1])).frame.size

    def stretches(
        self, starts: Sequence[float], length: int, size: tuple[int, int], slack: float = 0
    ) -> Generator[list[Shot], None, None]:
        end = 0
        for start in starts:
            first = max(end, int(start))
            end = first + length
            samples = enumerate(all_frames(self._photos[first:end]), first)
            yield [Shot(number, _bgr(sample.frame, size)) for number, sample in samples]

    def label(self, position: float) -> str:
        return self._photos[int(position)].name


class Video(Recording):
    def __init__(self, path: Path) -> None:
        self._video = SeekableVideo(path)
        self.rate = min(float(self._video.rate), FASTEST)
        self.duration = self._video.duration or self._count_packets(path) / self.rate
        with closing(self._video.read(0)) as frames:
            first = self._video.as_shown(next(frames).frame)
        self.size = first.width, first.height

    @staticmethod
    def _count_packets(path: Path) -> int:
        """For a file that does not state its duration, such as a recording that was cut off."""
        with closing(VideoReader(path)) as reader:
            return sum(packet.size > 0 for packet in reader.container.demux(reader.stream))

    def _shot(self, placed: Placed, size: tuple[int, int]) -> Shot:
        """The planes are shrunk first, since converting a large frame's colours costs more than decoding it."""
        frame = self._video.as_shown(placed.frame)
        small = blank(*size, like=frame)
        planes = zip(planes_of(frame), planes_of(small), strict=True)
        return Shot(placed.position, as_bgr(fill(small, [_resized(old, new.shape[::-1]) for old, new in planes])))

    def stretches(
        self, starts: Sequence[float], length: int, size: tuple[int, int], slack: float = 0
    ) -> Generator[list[Shot], None, None]:
        frames: Iterator[Placed] = self._video.read(0)
        reached = 0.0
        for start in starts:
            if start > reached + NEAR:
                sought = self._video.read(start)
                # Otherwise the file cannot seek, or has no key frame nearer than where decoding has reached.
                if (first := next(sought, None)) and first.position > reached:
                    frames = chain([first], sought)
            due = (placed for placed in frames if placed.position >= start - slack - ROUNDING)
            shots = [self._shot(placed, size) for placed in islice(due, length)]
            reached = shots[-1].position if shots else math.inf
            yield shots


class _Messages:
    """One topic's, in one pass over a bag. Raising `since` skips ahead: by the index, or else by reading on."""

    def __init__(self, bag: Bag, topic: str) -> None:
        self._bag, self._topic, self.since = bag, topic, 0

    def __iter__(self) -> Iterator[Message]:
        for file, _ in self._bag.storages():
            messages: Iterator[Message] = self._bag.messages_in(file, self.since)
            indexed = True
            while message := next(messages, None):
                if message.topic.name != self._topic or message.time < self.since:
                    continue
                yield message
                if indexed and self.since > message.time + NEAR * 1e9:
                    messages = self._bag.messages_in(file, self.since)
                    landed = list(islice(messages, 1))
                    indexed = all(first.time > message.time for first in landed)  # with none, it starts again
                    messages = chain(landed, messages)


class BagCamera(Recording):
    def __init__(self, path: Path, topic: str | None) -> None:
        self._path, self._camera = path, SeekableBag(path, topic, threading.Event())
        self.rate = float(self._camera.rate)
        self.duration = self._camera.wait_for_duration() + 1 / self.rate
        with closing(self._camera.read(0)) as frames:
            first = next(frames).frame
        self.size = first.width, first.height

    def stretches(
        self, starts: Sequence[float], length: int, size: tuple[int, int], slack: float = 0
    ) -> Generator[list[Shot], None, None]:
        from p2uie_edge.io.bags.bag import Bag
        from p2uie_edge.io.bags.camera_topic import CameraTopic

        with closing(Bag(self._path)) as bag:
            cursor, origin, depth = _Messages(bag, self._camera.topic), self._camera.start, BitDepth()
            messages, reached = iter(cursor), 0.0
            sources = CameraTopic(depth).frames(messages)
            for start in starts:
                if start > reached + NEAR:  # video then begins at its next key frame, with a new decoder
                    cursor.since = origin + round(1e9 * (start - ROUNDING))
                    sources = CameraTopic(depth).frames(messages)
                placed = (((source.message.time - origin) * 1e-9, source.frame) for _, source in sources)
                due = (item for item in placed if item[0] >= start - ROUNDING)
                shots = [Shot(at, _bgr(full_range(frame, depth), size)) for at, frame in islice(due, length)]
                reached = shots[-1].position if shots else math.inf
                yield shots


def open_recording(source: Path | list[Path], topic: str | None = None) -> Recording:
    if isinstance(source, list):
        return Photos(source)
    return BagCamera(source, topic) if kind_of(source) == "bag" else Video(source)
