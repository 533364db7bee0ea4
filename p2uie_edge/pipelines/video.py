"""Enhances one recording. Decoding, enhancing and encoding each have a thread."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import av
from av.container import OutputContainer

from p2uie_edge.frames import Yuv
from p2uie_edge.io.files import suffix
from p2uie_edge.io.video import CONTAINERS
from p2uie_edge.io.video.pixels import as_yuv, blank, fill
from p2uie_edge.io.video.reader import Timed, VideoReader
from p2uie_edge.io.video.tracks import Tracks
from p2uie_edge.io.video.writer import VideoWriter
from p2uie_edge.pipelines.compare import side_by_side
from p2uie_edge.pipelines.outcome import Outcome, Progress
from p2uie_edge.threads import prefetch

Enhance = Callable[[Yuv, float], Yuv]
_ORIENTATIONS = {90: 8, 180: 3, 270: 6}  # degrees anticlockwise, as EXIF codes
_ABOUT_THE_OLD_FILE = (
    "encoder",
    "major_brand",
    "minor_version",
    "compatible_brands",
    "duration",
    "bps",
    "number_of_",
    "_stat",
)


def enhanced(timed: Timed, enhance: Enhance, compare: bool, rotation: int = 0) -> Timed:
    frame = timed.frame
    frame.make_writable()  # the decoder may still refer to it; this must come before any view of its memory
    before = as_yuv(frame)
    planes = enhance(before, float(timed.time)).visible()
    if compare:
        orientation = _ORIENTATIONS.get(rotation % 360, 1)
        planes = [side_by_side(old, new, orientation) for old, new in zip(before.visible(), planes, strict=True)]
        frame = blank(planes[0].shape[1], planes[0].shape[0], like=frame)
    return replace(timed, frame=fill(frame, planes))


def _tags(metadata: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in metadata.items() if not key.lower().startswith(_ABOUT_THE_OLD_FILE)}


def _open_output(path: Path, kind: str, tags: dict[str, str]) -> OutputContainer:
    options = {"mpegts_copyts": "1"} if kind == "mpegts" else {}
    if kind in ("mp4", "mov"):
        # Makers' own keys, such as an iPhone's location, have no standard box.
        standard = ("creation_time", "location", "title", "artist", "comment", "date", "copyright", "timecode")
        custom = any(not key.lower().startswith(standard) for key in tags)
        options = {"movflags": "+faststart" + "+use_metadata_tags" * custom, "movie_timescale": "90000"}
    container = av.open(str(path.absolute()), "w", kind, container_options=options)
    container.metadata.update(tags)
    return container


def _start(reader: VideoReader, container: OutputContainer, source: Timed, first: Timed) -> tuple[VideoWriter, Tracks]:
    old = reader.stream
    writer = VideoWriter(container, first.frame, reader.rate, reader.tick)
    writer.stream.metadata.update(_tags(old.metadata))
    if old.sample_aspect_ratio:
        writer.stream.codec_context.sample_aspect_ratio = old.sample_aspect_ratio
    container.set_chapters(reader.container.chapters())
    tracks = Tracks([stream for stream in reader.container.streams if stream is not old], container)
    if writer.turn_like(source.frame) and container.format.name in ("avi", "mpegts"):
        tracks.notes.append(f"{container.format.name} cannot hold the rotation tag")
    if "444" in first.frame.format.name:
        tracks.notes.append(
            "its size is odd, so it was written as 4:4:4, which VLC and FFmpeg play but browsers may not"
        )
    return writer, tracks


def enhance_video(
    source: Path,
    output: Path,
    make_enhance: Callable[[], Enhance],
    compare: bool,
    progress: Progress,
    bits: int | None = None,
) -> Outcome:
    enhance = make_enhance()
    with closing(VideoReader(source)) as reader, closing(prefetch(reader.read())) as decoded:
        early: list[av.Packet[Any]] = []  # the header needs the first frame, and must come before any packet
        while not isinstance(first := next(decoded), Timed):
            early.append(first)
        rotation = first.frame.rotation

        def process(items: Iterator[Timed | av.Packet[Any]]) -> Iterator[Timed | av.Packet[Any]]:
            return (enhanced(item, enhance, compare, rotation) if isinstance(item, Timed) else item for item in items)

        count, opening = 0, enhanced(first, enhance, compare, rotation)
        with (
            closing(prefetch(process(decoded))) as rest,
            _open_output(output, CONTAINERS[suffix(output)], _tags(reader.container.metadata)) as container,
        ):
            writer, tracks = _start(reader, container, first, opening)
            for item in chain([opening], early, rest):
                if isinstance(item, Timed):
                    writer.write(item)
                    count += 1
                    progress(count, reader.expected_frames)
                else:
                    tracks.write(item)
            writer.flush()
            tracks.flush()
        return Outcome(count, tracks.notes, reader.damage)
