"""Adds enhanced image topics to a bag."""

from __future__ import annotations

import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from p2uie_edge.errors import P2uieError
from p2uie_edge.io import ros_images
from p2uie_edge.io.bags import IMAGE, INFO, Message, Storage, Topic
from p2uie_edge.io.bags.bag import Bag
from p2uie_edge.io.bags.cameras import choose_cameras
from p2uie_edge.io.bags.folders import BAG_METADATA
from p2uie_edge.io.bags.metadata import Tally, rewritten
from p2uie_edge.pipelines.outcome import Outcome, Progress
from p2uie_edge.stereo import Pairer, Stereo
from p2uie_edge.threads import prefetch

JPEG_QUALITY = 95


@dataclass(frozen=True)
class BagOptions:
    topics: Sequence[str] = ()
    stereo: bool = False  # the two topics are left and right
    only_enhanced: bool = False


def _new_names(bag: Bag, cameras: list[str]) -> list[tuple[str, str]]:
    """Each source topic with its enhanced one's name, which is the node's wherever that is unambiguous."""
    infos, names = {topic.name for topic in bag.topics if topic.type == INFO}, []
    parents = Counter(camera.removesuffix("/compressed").rpartition("/")[0] for camera in cameras)
    for camera in cameras:
        base = camera.removesuffix("/compressed")
        parent = base.rpartition("/")[0]
        home = parent if parents[parent] == 1 else base
        names.append((camera, f"{home}/enhanced/image{camera.removeprefix(base)}"))
        if info := next((name for name in (f"{parent}/camera_info", f"{base}/camera_info") if name in infos), None):
            names.append((info, f"{home}/enhanced/camera_info"))
    if taken := {new for _, new in names} & {topic.name for topic in bag.topics}:
        raise P2uieError(f"{bag.path}: it has {min(taken)} already; enhance the original bag")
    return list(dict.fromkeys(names))


def _reliable(qos: str) -> str:
    """As the node publishes, since trackers that subscribe reliably hear nothing else."""
    return re.sub(r"reliability: (2|best_effort)\b", lambda m: f"reliability: {1 if m[1] == '2' else 'reliable'}", qos)


class _Rewriter:
    def __init__(self, bag: Bag, options: BagOptions, make_enhancer: Callable[[], Any]) -> None:
        self.bag, self.options, self.cameras = bag, options, choose_cameras(bag, options.topics)
        if options.stereo and len(options.topics) != 2:
            raise P2uieError(f"{bag.path}: --stereo takes two topics: --topic LEFT --topic RIGHT")
        self.names = _new_names(bag, self.cameras)
        self.read, self.frames, self.skipped = 0, 0, Counter[str]()
        self._stereo = Stereo(make_enhancer()) if options.stereo else None
        self._enhancers = {} if options.stereo else {camera: make_enhancer() for camera in self.cameras}

    def derived(self, topic: Topic) -> list[Topic]:
        return [replace(topic, name=new, qos=_reliable(topic.qos)) for old, new in self.names if old == topic.name]

    def rewrite(self, storage: Storage) -> Iterator[Message]:
        derived = {topic: self.derived(topic) for topic in storage.topics}
        pairer: Pairer[Any] = Pairer()
        for message in self.bag.messages(storage):
            self.read += 1
            if not self.options.only_enhanced:
                yield message
            if message.topic.name not in self.cameras:
                yield from (replace(message, topic=topic) for topic in derived[message.topic])
                continue
            try:
                image = self.bag.unpack(message)
                shot = replace(message, topic=derived[message.topic][0]), image.header, ros_images.decode(image)
            except P2uieError as error:
                self.skipped[str(error)] += 1
                continue
            stamp = ros_images.seconds(image.header) or message.time * 1e-9
            if self._stereo:
                ready, orphans = pairer.push(self.cameras.index(message.topic.name), stamp, (*shot, stamp))
                yield from self._pairs(orphans + ready)
            else:
                yield self._packed(*shot, self._enhancers[message.topic.name](shot[2].frame, stamp))
        yield from self._pairs(pairer.flush())

    def _pairs(self, pairs: list[list[Any]]) -> Iterator[Message]:
        for left, right in pairs if self._stereo else ():
            frames = self._stereo(left and left[2].frame, right and right[2].frame, (left or right)[3])  # type: ignore[misc]
            yield from (
                self._packed(shot[0], shot[1], shot[2], frame)
                for shot, frame in zip((left, right), frames, strict=True)
                if shot
            )

    def _packed(self, message: Message, header: Any, picture: ros_images.Picture, frame: Any) -> Message:
        self.frames += 1
        picture = picture.showing(frame)
        raw = message.topic.type == IMAGE
        fields = ros_images.raw_fields(picture) if raw else ros_images.compressed_fields(picture, quality=JPEG_QUALITY)
        return replace(message, data=self.bag.pack(message.topic, header=header, **fields))


def _write(rewriter: _Rewriter, storage: Storage, path: Path, progress: Progress) -> Tally:
    tally = Tally([] if rewriter.options.only_enhanced else list(storage.topics))
    tally.topics += [new for topic in storage.topics for new in rewriter.derived(topic)]
    with closing(storage.writer(path)) as writer, closing(prefetch(rewriter.rewrite(storage), 8)) as messages:
        for topic in tally.topics:
            writer.add(topic)
        for message in messages:
            writer.write(message)
            tally.add(message)
            progress(rewriter.read, rewriter.bag.count)
    return tally


def enhance_bag(
    source: Path, output: Path, make_enhancer: Callable[[], Any], options: BagOptions, progress: Progress
) -> Outcome:
    with closing(Bag(source)) as bag:
        rewriter = _Rewriter(bag, options, make_enhancer)
        if source.is_dir():
            output.mkdir()
            tallies = {
                name: _write(rewriter, storage, output / name, progress) for name, storage in bag.storages.items()
            }
            (output / BAG_METADATA).write_text(rewritten(bag.metadata, tallies), encoding="utf-8")
            for extra in source.iterdir():  # notes and calibrations that were kept with the bag
                if extra.is_file() and not re.search(rf"\.(mcap|db3)|^{BAG_METADATA}$", extra.name):
                    shutil.copyfile(extra, output / extra.name)
        else:
            _write(rewriter, next(iter(bag.storages.values())), output, progress)
        if not rewriter.frames:
            raise P2uieError(
                f"{source}: no frame could be read ({next(iter(rewriter.skipped), bag.damage or 'none was recorded')})"
            )
    damage = [bag.damage] if bag.damage else []
    if bag.count and rewriter.read < bag.count:
        damage.append(f"it holds {rewriter.read} messages, but its metadata lists {bag.count}")
    if rewriter.skipped:
        damage.append(f"{rewriter.skipped.total()} of its frames were not enhanced ({next(iter(rewriter.skipped))})")
    return Outcome(rewriter.frames, [f"added {new}" for _, new in rewriter.names], "; ".join(damage))
