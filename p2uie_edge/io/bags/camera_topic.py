"""Between one camera's messages and its frames."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import TYPE_CHECKING, Any

from p2uie_edge.bit_depth import BitDepth
from p2uie_edge.errors import P2uieError
from p2uie_edge.frames import Frame
from p2uie_edge.io import ros_images
from p2uie_edge.io.bags import Message
from p2uie_edge.io.bags.serialization import IMAGE, VIDEO, deserialize, ros2_type, serialize, stamp_of

if TYPE_CHECKING:
    from p2uie_edge.io.bags.video import Decoded, VideoDecoder, VideoEncoder

JPEG_QUALITY = 95
VIDEO_FORMATS = ("h264", "h265", "hevc")  # which some drivers put in a CompressedImage


@dataclass(frozen=True)
class CameraFrame:
    message: Message
    fields: Any  # the message, deserialized
    stamp: float  # seconds; 0 if the driver set none
    frame: Frame
    decoded: Any  # the ros_images.Picture or the av.VideoFrame that `frame` came from
    planes: Callable[[Any], list[Any]] | None = None  # for a video: see FrameView

    @property
    def time(self) -> float:
        """Seconds: its stamp, or else when it was recorded."""
        return self.stamp or self.message.time * 1e-9


class CameraTopic:
    """Decodes a topic's messages in order, and encodes results in the same form."""

    def __init__(self, depth: BitDepth) -> None:
        self._depth = depth
        self.failures = Counter[str]()  # frames that could not be read, by cause
        self._decoder: VideoDecoder | None = None
        self._encoder: VideoEncoder | None = None
        self._last_time = 0

    @property
    def is_video(self) -> bool:
        return self._decoder is not None

    @property
    def before_key_frame(self) -> int:
        """How many frames a recording that began in the middle of a video stream could not decode."""
        return self._decoder.before_key_frame if self._decoder else 0

    def decode(self, message: Message) -> Iterator[CameraFrame]:
        """The frames that are complete. A video's come a message or more late."""
        try:
            fields = deserialize(message)
            stamp = stamp_of(message, fields)
            if ros2_type(message.topic.type) == VIDEO or getattr(fields, "format", "").lower() in VIDEO_FORMATS:
                from p2uie_edge.io.bags.video import VideoDecoder

                self._decoder = self._decoder or VideoDecoder(fields.format, self.failures)
                yield from self._video_frames(self._decoder.decode(bytes(fields.data), stamp, (message, fields)))
            else:
                (picture,) = ros_images.with_bits([ros_images.decode(fields)], self._depth)
                # These pixels are either newly decoded, or a read-only view of the message, which is never written to.
                yield CameraFrame(message, fields, stamp, replace(picture.frame, disposable=True), picture)
        except P2uieError as error:
            self.failures[str(error)] += 1

    def flush(self) -> Iterator[CameraFrame]:
        if self._decoder:
            yield from self._video_frames(self._decoder.flush())

    def _video_frames(self, decoded: Iterable[Decoded]) -> Iterator[CameraFrame]:
        from p2uie_edge.io.video.pixels import planar
        from p2uie_edge.io.video.rgb import view_of

        for item in decoded:
            message, fields = item.source
            try:
                frame = planar(item.frame)
            except P2uieError as error:
                self.failures[str(error)] += 1
            else:
                view = view_of(frame)
                yield CameraFrame(message, fields, item.stamp, view.frame, frame, view.planes)

    def frames(self, messages: Iterable[Message], step: int = 1) -> Iterator[tuple[int, CameraFrame]]:
        """Every `step`th frame, with its index. Only a video's other frames are decoded at all."""
        video_frames = count()
        for index, message in enumerate(chain(messages, [None])):
            if self.is_video or index % step == 0:
                for frame in self.decode(message) if message else self.flush():
                    position = next(video_frames) if self.is_video else index
                    if position % step == 0:
                        yield position, frame

    def encode(self, source: CameraFrame, result: Any, encoding: str = "") -> Message:
        """The message of `source`, showing the frame `result`. An image keeps its encoding unless given another."""
        message, old = source.message, source.fields
        if not source.planes:
            picture = source.decoded.showing(result)
            if ros2_type(message.topic.type) == IMAGE:
                fields = ros_images.raw_fields(picture, encoding)
            else:
                fields = ros_images.compressed_fields(picture, encoding, JPEG_QUALITY)
        else:
            from p2uie_edge.io.bags.video import VideoEncoder

            self._encoder = self._encoder or VideoEncoder(old.format)
            fields = {
                "format": self._encoder.format,
                "data": self._encoder.encode(source.planes(result), source.decoded),
            }
            # Players feed their decoder in the order of these times.
            self._last_time = max(message.time, self._last_time + 1)
            message = replace(message, time=self._last_time)
        fields |= {name: getattr(old, name) for name in ("header", "timestamp", "frame_id") if hasattr(old, name)}
        return replace(message, data=serialize(message.topic, **fields))
