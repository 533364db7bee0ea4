"""Enhances one recording. Decoding, enhancing and encoding each have a thread."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import av
from av.container import OutputContainer
from av.stream import Disposition

from p2uie_edge.io.video.losses import losses
from p2uie_edge.io.video.pixels import blank, fill, has_alpha, planes_of
from p2uie_edge.io.video.reader import Camera, Timed, VideoReader, first_frame
from p2uie_edge.io.video.rgb import view_of
from p2uie_edge.io.video.tags import lasting_tags
from p2uie_edge.io.video.tracks import Tracks, open_output
from p2uie_edge.io.video.writer import VideoWriter
from p2uie_edge.pipelines.compare import side_by_side
from p2uie_edge.pipelines.outcome import Outcome, Progress
from p2uie_edge.threads import prefetch

Enhance = Callable[[Any, float], Any]  # a Yuv or Packed frame and its time in seconds, to a frame of the same layout
_ORIENTATIONS = {90: 8, 180: 3, 270: 6}  # degrees anticlockwise, as EXIF codes


def _beside(frame: av.VideoFrame, planes: list[Any], rotation: int) -> av.VideoFrame:
    """A new frame with `frame` beside `planes`. Both halves have the same alpha."""
    before, orientation = planes_of(frame), _ORIENTATIONS.get(rotation % 360, 1)
    both = [side_by_side(old, new, orientation) for old, new in zip(before, planes[:3] + before[3:], strict=True)]
    return fill(blank(both[0].shape[1], both[0].shape[0], like=frame), both)


def enhanced(timed: Timed, enhance: Enhance, compare: bool, rotation: int = 0) -> Timed:
    frame, seconds = timed.frame, float(timed.time)
    frame.make_writable()  # the decoder may still refer to it; this must come before any view of its memory
    if has_alpha(frame.format) and not planes_of(frame)[3].any():  # nothing in it may steer the next frames
        planes = planes_of(frame)[:3]
    else:
        view = view_of(frame)
        planes = view.planes(enhance(view.frame, seconds))
    return replace(timed, frame=_beside(frame, planes, rotation) if compare else fill(frame, planes))


def _add_camera(container: OutputContainer, camera: Camera, first: av.VideoFrame, compare: bool) -> VideoWriter:
    source, frame = camera.stream, camera.convert(first)
    if compare:
        frame = _beside(frame, planes_of(frame), first.rotation)
    writer = VideoWriter(container, frame, camera.rate, camera.tick, source=source, alpha=camera.transparent)
    writer.copy_rotation(first)
    writer.stream.metadata.update(lasting_tags(source.metadata, same_geometry=not compare))
    writer.stream.disposition = source.disposition & ~Disposition.multilayer
    if source.sample_aspect_ratio:
        writer.stream.codec_context.sample_aspect_ratio = source.sample_aspect_ratio
    return writer


def enhance_video(
    source: Path,
    output: Path,
    make_enhance: Callable[[], Enhance],
    compare: bool,
    progress: Progress,
    bits: int | None = None,
) -> Outcome:
    """`make_enhance` is called once for each camera."""
    with closing(VideoReader(source, bits)) as reader:
        # The header needs each camera's first frame, however late in the file that comes.
        firsts = {index: frame for index in reader.cameras if (frame := first_frame(source, index))}
        if not firsts:
            raise reader.no_frames()
        enhancers = {index: make_enhance() for index in firsts}

        def process(items: Iterator[Timed | av.Packet[Any]]) -> Iterator[Timed | av.Packet[Any]]:
            for item in items:
                if isinstance(item, Timed):
                    item = enhanced(item, enhancers[item.track], compare, firsts[item.track].rotation)
                yield item

        with open_output(output, lasting_tags(reader.container.metadata, same_geometry=not compare)) as container:
            container.set_chapters(reader.container.chapters())
            writers, tracks = dict[int, VideoWriter](), Tracks(source, container)
            # The first camera leads, since it is the track that players show.
            for index, first in firsts.items():
                writers[index] = _add_camera(container, reader.cameras[index], first, compare)
            for stream in reader.container.streams:
                if stream.index not in reader.cameras:
                    tracks.add(stream)

            count, expected = 0, reader.expected_frames
            with closing(prefetch(reader.read())) as decoded, closing(prefetch(process(decoded))) as items:
                for item in items:
                    if isinstance(item, Timed):
                        writers[item.track].write(item)
                        count += 1
                        progress(count, expected and expected * len(writers))
                    else:
                        tracks.write(item)
            for writer in writers.values():
                writer.flush()
            tracks.flush()

        notes = losses(reader, firsts, output)
        if any(frame.width % 2 or frame.height % 2 for frame in firsts.values()):
            notes.append("its size is odd, so it was written as 4:4:4, which VLC and FFmpeg play but browsers may not")
        return Outcome(count, notes, reader.damage or tracks.damage)
