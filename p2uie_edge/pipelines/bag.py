"""Adds enhanced image topics to a bag."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

from p2uie_edge.bit_depth import BitDepth
from p2uie_edge.errors import P2uieError
from p2uie_edge.io.bags import STALE_METADATA, Message, Topic, Writer
from p2uie_edge.io.bags.bag import Bag
from p2uie_edge.io.bags.camera_topic import CameraFrame, CameraTopic
from p2uie_edge.io.bags.cameras import choose_cameras
from p2uie_edge.io.bags.extras import copy_extras
from p2uie_edge.io.bags.folders import BAG_METADATA
from p2uie_edge.io.bags.metadata import Tally, rewritten
from p2uie_edge.io.bags.serialization import INFO, VIDEO, ros2_type
from p2uie_edge.pairing import Pair, Pairer
from p2uie_edge.pipelines.outcome import Outcome, Progress
from p2uie_edge.stereo import Stereo
from p2uie_edge.threads import prefetch

BIT_DEPTH_STEP = 10  # a 16-bit camera's depth is judged beforehand, on every so many frames


@dataclass(frozen=True)
class BagOptions:
    topics: Sequence[str] = ()
    stereo: bool = False  # the two topics are left and right
    only_enhanced: bool = False
    bits: int | None = None  # in use in 16-bit images; by default it is found from them
    tracking: bool = False  # the enhancers give the tracking picture


def _new_names(bag: Bag, cameras: list[str], tracking: bool) -> dict[str, list[str]]:
    """For each source topic, the names of those made from it, which are the node's wherever that is unambiguous."""
    infos = {name for name, kind in bag.types.items() if ros2_type(kind) == INFO}
    parents = Counter(camera.removesuffix("/compressed").rpartition("/")[0] for camera in cameras)
    names: dict[str, list[str]] = {}
    for camera in cameras:
        base = camera.removesuffix("/compressed")
        parent = base.rpartition("/")[0]
        home = parent if parents[parent] == 1 else base
        leaf = "video" if ros2_type(bag.types[camera]) == VIDEO else "image"
        names[camera] = [f"{home}/enhanced/{leaf}{'_tracking' if tracking else ''}{camera.removeprefix(base)}"]
        info = next((name for name in (f"{parent}/camera_info", f"{base}/camera_info") if name in infos), None)
        # A bag that has the other picture has this topic too.
        if info and (new := f"{home}/enhanced/camera_info") not in (*names.setdefault(info, []), *bag.types):
            names[info].append(new)
    if taken := {new for group in names.values() for new in group} & set(bag.types):
        raise P2uieError(f"{bag.path}: it has {min(taken)} already; enhance the original bag")
    return names


def _reliable(qos: str) -> str:
    """As the node publishes, since a tracker that subscribes reliably receives nothing from a best-effort topic."""
    return re.sub(r"reliability: (2|best_effort)\b", lambda m: f"reliability: {1 if m[1] == '2' else 'reliable'}", qos)


def _learn_bit_depth(bag: Bag, camera: str, depth: BitDepth) -> None:
    """Samples the whole dive first, or 12 bits that start dark would pass for 10, and later dim in a step."""
    for _, source in CameraTopic(depth).frames(bag.messages(camera), BIT_DEPTH_STEP):
        if depth.settled or source.planes or source.decoded.frame.pixels.itemsize == 1:
            return


class _SeparateCameras:
    def __init__(self, cameras: list[str], make_enhancer: Callable[[], Any]) -> None:
        self._enhancers = {camera: make_enhancer() for camera in cameras}

    def enhance(self, source: CameraFrame) -> Iterable[tuple[CameraFrame, Any]]:
        return [(source, self._enhancers[source.message.topic.name](source.frame, source.time))]

    def flush(self) -> Iterable[tuple[CameraFrame, Any]]:
        return []

    def notes(self) -> list[str]:
        return []


class _StereoRig:
    def __init__(self, cameras: list[str], make_enhancer: Callable[[], Any]) -> None:
        self._cameras, self._stereo = cameras, Stereo(make_enhancer())
        self._pairer: Pairer[CameraFrame] = Pairer()
        self._offsets: list[float] = []
        self._unpaired = Counter[str]()

    def enhance(self, source: CameraFrame) -> Iterable[tuple[CameraFrame, Any]]:
        eye = self._cameras.index(source.message.topic.name)
        return self._enhance(self._pairer.push(eye, source.time, source, source.message.time * 1e-9))

    def flush(self) -> Iterable[tuple[CameraFrame, Any]]:
        return self._enhance(self._pairer.flush())

    def _enhance(self, pairs: list[Pair[CameraFrame]]) -> Iterator[tuple[CameraFrame, Any]]:
        for pair in pairs:
            sources = pair.left, pair.right
            if pair.left and pair.right:
                self._offsets.append(pair.right.time - pair.left.time)
            else:
                self._unpaired[self._cameras[0 if pair.left else 1]] += 1
            left, right = (source.frame if source else None for source in sources)
            results = self._stereo(left, right, pair.time)  # type: ignore[type-var]
            yield from ((source, result) for source, result in zip(sources, results, strict=True) if source)

    def notes(self) -> list[str]:
        notes = []
        if self._offsets:
            offset = 1000 * median(self._offsets)
            notes.append(f"stereo pairs: {len(self._offsets)}, with an offset of {offset:+.1f} ms from left to right")
        return notes + [f"unpaired frames of {name}, enhanced alone: {n}" for name, n in self._unpaired.items()]


class _Rewriter:
    """Turns a bag's messages into the result's. It outlasts each file, since pairs and videos run across splits."""

    def __init__(self, bag: Bag, options: BagOptions, make_enhancer: Callable[[], Any]) -> None:
        if options.stereo and len(options.topics) != 2:
            raise P2uieError(f"{bag.path}: --stereo takes two topics: --topic LEFT --topic RIGHT")
        cameras = choose_cameras(bag, options.topics)
        if options.stereo and len(cameras) != 2:
            raise P2uieError(f"{bag.path}: --stereo takes two different topics, not {cameras[0]} twice")
        self._bag, self._only_enhanced = bag, options.only_enhanced
        self._names = _new_names(bag, cameras, options.tracking)
        self._encoding = "mono8" if options.tracking else ""
        self._cameras: dict[str, CameraTopic] = {}
        shared = BitDepth(options.bits)  # so that an eye in the dark is not scaled apart from the other
        for camera in cameras:
            depth = shared if options.stereo else BitDepth(options.bits)
            if not options.bits:
                _learn_bit_depth(bag, camera, depth)
            self._cameras[camera] = CameraTopic(depth)
        self._rig = (_StereoRig if options.stereo else _SeparateCameras)(cameras, make_enhancer)
        self.read, self.frames = 0, Counter[str]()

    def topics(self, sources: list[Topic]) -> list[Topic]:
        """Those of the result, for a file that has `sources`."""
        derived = [new for topic in sources for new in self._derived_from(topic)]
        return derived if self._only_enhanced else sources + derived

    def _derived_from(self, topic: Topic) -> list[Topic]:
        return [replace(topic, name=name, qos=_reliable(topic.qos)) for name in self._names.get(topic.name, [])]

    def rewrite(self, messages: Iterable[Message]) -> Iterator[Message]:
        for message in messages:
            self.read += 1
            if not self._only_enhanced:
                yield message
            if camera := self._cameras.get(message.topic.name):
                yield from self._enhanced(camera.decode(message))
            else:
                yield from (replace(message, topic=topic) for topic in self._derived_from(message.topic))

    def flush(self) -> Iterator[Message]:
        for camera in self._cameras.values():
            yield from self._enhanced(camera.flush())
        yield from self._encoded(self._rig.flush())

    def _enhanced(self, sources: Iterable[CameraFrame]) -> Iterator[Message]:
        for source in sources:
            yield from self._encoded(self._rig.enhance(source))

    def _encoded(self, results: Iterable[tuple[CameraFrame, Any]]) -> Iterator[Message]:
        for source, result in results:
            topic = source.message.topic
            self.frames[topic.name] += 1
            yield replace(
                self._cameras[topic.name].encode(source, result, self._encoding), topic=self._derived_from(topic)[0]
            )

    def notes(self) -> list[str]:
        notes = [f"added {new}" for group in self._names.values() for new in group] + self._rig.notes()
        for name, camera in self._cameras.items():
            if camera.before_key_frame:
                notes.append(f"frames of {name} before its first key frame, not enhanced: {camera.before_key_frame}")
        return notes

    def problems(self) -> list[str]:
        problems = [self._bag.damage] if self._bag.damage else []
        if self._bag.count and self.read < self._bag.count:
            problems.append(f"it holds {self.read} messages, but its metadata lists {self._bag.count}")
        if failures := sum((camera.failures for camera in self._cameras.values()), Counter[str]()):
            problems.append(f"{failures.total()} of its frames were not enhanced ({next(iter(failures))})")
        for name, camera in self._cameras.items():
            if not self.frames[name] and not camera.failures:
                problems.append(f"{name} has no {'key frame' if camera.before_key_frame else 'frames'}")
        return problems


class _OutputFile:
    def __init__(self, writer: Writer) -> None:
        self._writer, self.tally = writer, Tally()
        self._topics: set[Topic] = set()

    def add(self, topic: Topic) -> None:
        if topic not in self._topics:
            self._writer.add(topic)
            self._topics.add(topic)
            self.tally.topics.append(topic)

    def write(self, message: Message) -> None:
        self.add(message.topic)  # a frame that waited across a split brings its topic with it
        self._writer.write(message)
        self.tally.add(message)


def enhance_bag(
    source: Path, output: Path, make_enhancer: Callable[[], Any], options: BagOptions, progress: Progress
) -> Outcome:
    tallies: dict[str, Tally] = {}
    left_out: set[str] = set()
    # The result's disk has room for the whole bag, so it is also where a compressed split is unpacked.
    with closing(Bag(source, scratch=output.parent)) as bag, ExitStack() as open_writer:
        rewriter, target = _Rewriter(bag, options, make_enhancer), None
        if source.is_dir():
            output.mkdir()
        for file, storage in bag.storages():
            open_writer.close()  # only now, since the last readable file also takes the frames that still wait
            path = output / file.name.removesuffix(".zstd") if source.is_dir() else output
            target = _OutputFile(open_writer.enter_context(closing(storage.writer(path))))
            tallies[path.name] = target.tally
            for topic in rewriter.topics(storage.topics):
                target.add(topic)
            with closing(prefetch(rewriter.rewrite(bag.messages_in(file)), 8)) as messages:
                for message in messages:
                    target.write(message)
                    progress(rewriter.read, bag.count)
            left_out |= storage.left_out
        if target:
            for message in rewriter.flush():
                target.write(message)
    problems = "; ".join(rewriter.problems())
    if not rewriter.frames:
        raise P2uieError(f"{source}: no frame could be read ({problems})")
    if source.is_dir():
        metadata = rewritten(bag.metadata, tallies, keep_topics=not options.only_enhanced)
        (output / BAG_METADATA).write_text(metadata, encoding="utf-8")
        left_out.update(copy_extras(source, output, bag.files))
    if bag.metadata:  # the storage's own copy of it is replaced by the new metadata.yaml
        left_out.discard(STALE_METADATA)
    notes = rewriter.notes() + [f"left out {part}" for part in sorted(left_out)]
    return Outcome(rewriter.frames.total(), notes, problems)
