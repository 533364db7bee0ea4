"""Names what an output lacks, by opening it and comparing it with its source."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition, Stream

from p2uie_edge.io.files import suffix
from p2uie_edge.io.video import CONTAINERS
from p2uie_edge.io.video.cameras import is_cover_art, track_names
from p2uie_edge.io.video.pixels import bit_depth, has_alpha, is_grey, side_data
from p2uie_edge.io.video.reader import Camera, VideoReader, first_frame, open_video
from p2uie_edge.io.video.structure import ExtraBox
from p2uie_edge.io.video.tags import lasting_tags
from p2uie_edge.io.video.tracks import codec_name, is_chapter_track
from p2uie_edge.io.video.writer import camera_data

# Side data that is not listed here is named as FFmpeg names it. An empty name means that it is no loss.
_SIDE_DATA = {
    "SPHERICAL": "the spherical (360) projection",
    "STEREO3D": "the stereo 3D layout",
    "DISPLAYMATRIX": "the rotation tag",
    "A53_CC": "closed captions",
    "ICC_PROFILE": "the ICC profile",
    "DOVI_RPU_BUFFER": "Dolby Vision metadata",
    "DOVI_METADATA": "Dolby Vision metadata",
    "DYNAMIC_HDR_PLUS": "HDR10+ metadata",
    "MASTERING_DISPLAY_METADATA": "HDR mastering display metadata",
    "CONTENT_LIGHT_LEVEL": "HDR light levels",
    "AMBIENT_VIEWING_ENVIRONMENT": "HDR ambient viewing metadata",
    "UNKNOWN": "other side data",
    **dict.fromkeys(("PANSCAN", "GOP_TIMECODE", "SEI_UNREGISTERED", "VIDEO_ENC_PARAMS", "FILM_GRAIN_PARAMS"), ""),
}
_SAMPLINGS = {(1, 1): "4:4:4", (2, 1): "4:2:2", (1, 2): "4:4:0", (4, 1): "4:1:1"}  # pixels to a chroma sample


def _side_data_names(frame: av.VideoFrame) -> set[str]:
    extras = side_data(frame)
    kinds = ("UNKNOWN" if kind.startswith("UNKNOWN") else kind for kind in extras)
    names = {_SIDE_DATA.get(kind, f"{kind} side data") for kind in kinds}
    if camera_data(frame):
        names.add("the camera's data in each frame (SEI)")
    return names - {""}


def _chroma_sampling(layout: av.VideoFormat) -> str:
    if is_grey(layout) or layout.is_bayer:
        return "4:2:0"  # which holds all the colour that they have
    return _SAMPLINGS.get((4 // layout.chroma_width(4), 4 // layout.chroma_height(4)), "4:2:0")


def _picture_losses(camera: Camera, before: av.VideoFrame, after: av.VideoFrame) -> Iterator[str]:
    yield from sorted(_side_data_names(before) - _side_data_names(after))
    if camera.transparent and not has_alpha(after.format):
        yield "transparency (alpha)"
    if camera.interlaced and not after.interlaced_frame:
        yield "interlacing"
    if camera.resized:
        yield "changes of frame size (all frames have the first one's)"
    if camera.stream.disposition & Disposition.multilayer:
        yield "further layers, such as a spatial video's second eye"
    if bit_depth(before.format) > bit_depth(after.format):
        yield f"{bit_depth(before.format)}-bit samples (now {bit_depth(after.format)}-bit)"
    old, new = _chroma_sampling(before.format), _chroma_sampling(after.format)
    if old not in (new, "4:2:0") and new != "4:4:4":
        yield f"{old} chroma (now {new})"


def _tag_values(container: InputContainer) -> set[str]:
    holders = [container.metadata, *(stream.metadata for stream in container.streams)]
    return {value for tags in holders for value in tags.values()}


def _tag_losses(before: dict[str, str], after: dict[str, str], values_kept: set[str]) -> Iterator[str]:
    """A tag is kept if its name is there, or its value: containers rename tags, and move them to and from tracks."""
    names_kept = {"handler_name", "mimetype", *map(str.lower, after)}  # the first two only say what a track is
    tags = lasting_tags(before).items()
    lost = [name for name, value in tags if name.lower() not in names_kept and value not in {"", "und"} | values_kept]
    if lost:
        yield f"the tag{'s' if len(lost) > 1 else ''} {', '.join(lost)}"


def _label(stream: Stream) -> str:
    if is_cover_art(stream):
        return "cover art"
    names = [name for name in track_names(stream) if not name.endswith("Handler")]
    return f"{stream.type} track {stream.index} ({names[0] if names else codec_name(stream) or 'unknown'})"


def _counterpart(stream: Stream, is_camera: bool, candidates: list[Stream]) -> Stream | None:
    """The first of the output's tracks that can be `stream`. Cameras come first, then the rest in order."""
    for other in candidates:
        if (other.type, is_cover_art(other)) == (stream.type, is_cover_art(stream)):
            old, new = codec_name(stream), codec_name(other)
            if is_camera or old == new or (old and new == "aac") or (not old and new == "webvtt"):
                return other
    return None


def _is_tag(box: ExtraBox, tag: bytes) -> bool:
    """Whether FFmpeg read `box` as this tag, which is then compared with the others."""
    return box.head.rstrip(b"\0").endswith(tag) or (len(tag) > 8 and tag[:64] in box.head)


def _file_losses(source: VideoReader, output: InputContainer, values_kept: set[str]) -> Iterator[str]:
    yield from _tag_losses(source.container.metadata, output.metadata, values_kept)
    if len(source.container.chapters()) > len(output.chapters()):
        yield "chapters"
    tags = [value.encode(errors="replace") for value in _tag_values(source.container) if value]
    boxes = [box.name for box in source.structure.extra_boxes if not any(_is_tag(box, tag) for tag in tags)]
    if boxes:
        yield f"the maker's own metadata ({', '.join(dict.fromkeys(boxes))})"
    if source.structure.appended:
        yield f"{source.structure.appended:,} bytes appended to the file"


def _is_ambisonic(stream: Stream) -> bool:
    return isinstance(stream, av.AudioStream) and "ambisonic" in stream.codec_context.layout.name


def losses(source: VideoReader, first_frames: dict[int, av.VideoFrame], output: Path) -> list[str]:
    """`source` has been read to its end. `first_frames` has that of each track that was enhanced."""
    notes, kind = [], CONTAINERS[suffix(output)]
    with open_video(output) as written:
        unmatched, values_kept = list(written.streams), _tag_values(written)
        for stream in sorted(source.container.streams, key=lambda stream: stream.index not in first_frames):
            label, before = _label(stream), first_frames.get(stream.index)
            if before is None and stream.index in source.cameras:
                notes.append(f"{label} has no frame that can be decoded, so it was left out")
                continue
            copy = _counterpart(stream, before is not None, unmatched)
            if copy is None:
                # A timecode or a list of chapters is a track in MP4, and no track in other containers.
                if stream.metadata.get("timecode") not in values_kept and not is_chapter_track(stream):
                    notes.append(f"{kind} cannot hold {label}, so it was left out")
                continue
            unmatched.remove(copy)
            lost = list(_tag_losses(stream.metadata, copy.metadata, values_kept))
            if before is not None and (after := first_frame(output, copy.index)):
                lost += _picture_losses(source.cameras[stream.index], before, after)
            elif stream.type == "video" and not is_cover_art(stream):
                notes.append(f"{label} is not a camera's picture, so it was copied as it is")
            elif stream.type == "audio" and codec_name(stream) != codec_name(copy):
                notes.append(f"players may misread {label} in {kind}, so it was converted to AAC")
            if _is_ambisonic(stream) and not _is_ambisonic(copy):
                lost.append("the ambisonic layout")
            if lost:
                notes.append(f"not kept in {label}: {'; '.join(lost)}")
        if lost := list(_file_losses(source, written, values_kept)):
            notes.append(f"not kept: {'; '.join(lost)}")
    return notes
