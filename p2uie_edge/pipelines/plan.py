"""Decides where each input goes, before anything is written."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from p2uie_edge.atomic import real_path, version_of
from p2uie_edge.errors import P2uieError, reason
from p2uie_edge.io.bags.folders import BAG_METADATA, bag_files, is_bag_folder
from p2uie_edge.io.files import footage_kind, kind_of, suffix, walk
from p2uie_edge.io.photo import PHOTOS, READ_ONLY, REFUSED
from p2uie_edge.io.video import CONTAINERS, VIDEOS

NAME_BYTES = 255  # the longest name that disks allow


@dataclass(frozen=True)
class Job:
    kind: str  # "photo", "video" or "bag"
    source: Path
    output: Path
    existing: str | None  # the version of the output that was there when this was planned

    def check_output_unchanged(self) -> None:
        if version_of(self.output) not in (self.existing, None):
            raise P2uieError(f"{self.output}: it was written after this run began, so it is not replaced")


@dataclass
class Plan:
    folder: Path  # where the outputs go; if each goes beside its input, where the first does
    names_one_file: bool = False  # the user gave the output's own name
    jobs: list[Job] = field(default_factory=list)
    done: list[Job] = field(default_factory=list)  # their outputs exist
    failures: list[str] = field(default_factory=list)
    ignored: int = 0  # files in folders that are not footage


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not is_bag_folder(path)


def _is_finished_bag(folder: Path) -> bool:
    """Unlike a folder that merely holds a NAME_0.mcap."""
    return is_bag_folder(folder) and (folder / BAG_METADATA).is_file()


def enhanced_bag_files(folder: Path) -> list[Path]:
    """The storage files that the metadata of a bag with enhanced topics lists; none for any other folder."""
    metadata = (folder / BAG_METADATA).read_bytes() if _is_finished_bag(folder) else b""
    if b"/enhanced/" not in metadata:
        return []
    import yaml

    with suppress(yaml.YAMLError, TypeError, KeyError):
        listed = yaml.safe_load(metadata)["rosbag2_bagfile_information"]["relative_file_paths"]
        return [file for file in bag_files(folder) if file.name in listed]
    return []


def _output_name(source: Path, mark: str = "") -> str:
    """Where a format cannot be written, another suffix is added, not swapped in, so that no two names collide."""
    name = Path(os.path.abspath(source)).name
    if os.path.isdir(source):
        stem, ending = name, ""
    elif name.endswith(".bag.active"):  # what ROS 1 calls a bag that it never finished
        stem, ending = name.removesuffix(".bag.active"), ".bag"
    elif suffix(source) in READ_ONLY:
        stem, ending = name, READ_ONLY[suffix(source)]
    elif suffix(source) in VIDEOS and suffix(source) not in CONTAINERS:
        stem, ending = name, ".mp4"
    else:
        stem, ending = source.stem, source.suffix
    ending = mark + ending
    if len(os.fsencode(stem + ending)) > NAME_BYTES:
        ending = f"~{zlib.crc32(os.fsencode(name)):08x}{ending}"
        while len(os.fsencode(stem + ending)) > NAME_BYTES:
            stem = stem[:-1]
    return stem + ending


def default_output(source: Path, ending: str) -> Path:
    source = real_path(source) if os.path.isdir(source) else _without_dots(source.parent) / source.name
    return source.parent / _output_name(source, ending)


def _without_dots(path: Path) -> Path:
    """`new/../a.jpg` does not exist until `new` does, which would hide `a.jpg` from every check."""
    return real_path(path) if ".." in path.parts else path


def _identities(path: Path) -> set[object]:
    """Two paths that share any of these are one file or folder; a path that is not there has none."""
    try:
        status = path.stat()
    except OSError:
        return set()
    # Some drivers for exFAT and SMB number each spelling of a name anew.
    return {(status.st_dev, status.st_ino), (os.path.realpath(path).casefold(), status.st_size, status.st_mtime_ns)}


class _Inputs:
    """Everything that a run reads, known by what it is on the disk and not by how it is spelled."""

    def __init__(self, paths: Sequence[Path]) -> None:
        bags = [path for path in paths if os.path.isdir(path)]
        files = [*paths, *(file for bag in bags for file in bag.rglob("*"))]
        self._files = {identity for file in files for identity in _identities(file)}
        self._bags = {identity for bag in bags for identity in _identities(bag)}

    def check_spared_by(self, output: Path) -> None:
        if _identities(output) & self._files:
            raise P2uieError(f"{output}: this is an input, and inputs are never overwritten")
        if self._bags and any(_identities(parent) & self._bags for parent in real_path(output.parent / "x").parents):
            raise P2uieError(f"{output}: it lies inside a bag that is an input, and inputs are never changed")
        if output.is_dir() and any(_identities(file) & self._files for file in output.rglob("*")):
            raise P2uieError(f"{output}: it holds an input, and inputs are never overwritten")


def _job(source: Path, output: Path, inputs: _Inputs) -> Job:
    kind = footage_kind(source)
    inputs.check_spared_by(output)
    if source.is_dir():
        if os.path.lexists(output) and not enhanced_bag_files(output):
            raise P2uieError(f"{output}: it exists and is not an enhanced bag, so it is never replaced")
        if suffix(output) in (".mcap", ".db3", ".bag") and suffix(output) != suffix(source):
            raise P2uieError(f"{output}: a bag that is a folder is written as a folder; leave out {output.suffix}")
    elif output.is_dir():
        raise P2uieError(f"{output}: it is a folder")
    else:
        formats = {"photo": list(PHOTOS), "video": list(CONTAINERS)}.get(kind, [suffix(Path(_output_name(source)))])
        if suffix(output) not in formats:
            raise P2uieError(f"{output}: a {kind} is written as {', '.join(formats)}")
    return Job(kind, source, output, version_of(output))


def _mirror(folder: Path, output: Path, skip: Path, plan: Plan) -> Iterator[tuple[Path, Path]]:
    """Each piece of footage below `folder`, with its place below `output`."""
    if _identities(folder) & (_identities(output) | _identities(skip)):
        raise P2uieError(f"{folder}: the output folder is the input folder, and inputs are never overwritten")
    found = False
    for path in walk(folder, skip, lambda error: plan.failures.append(f"{error.filename}: {reason(error)}")):
        if kind_of(path) or suffix(path) in REFUSED:
            found = True
            yield path, output / path.parent.relative_to(folder) / _output_name(path)
        else:
            plan.ignored += 1
    if not found:
        plan.failures.append(f"{folder}: no photos, videos or bags in this folder")


def _is_destination_folder(output: Path, inputs: Sequence[Path], trailing_slash: bool) -> bool:
    """Whether results go into `output`, rather than `output` being the one result."""
    one_result = len(inputs) == 1 and not _is_folder(inputs[0])
    if one_result and os.path.isdir(inputs[0]):  # a bag, whose result is a folder too
        return output.is_dir() and not (_is_finished_bag(output) or _identities(output) & _identities(inputs[0]))
    if output.is_dir():
        return True
    if one_result and output.suffix and not trailing_slash:
        return False
    if os.path.lexists(output) or (kind_of(output) and not trailing_slash):
        raise P2uieError(f"{output}: the output must be a folder for this input, but this names a file")
    return True


def _check_holds_only_results(output: Path, inputs: Sequence[Path], targets: set[Path]) -> None:
    """An output folder inside an input folder is not read, so a folder of originals could be taken for old results."""
    if output.is_dir() and any(real_path(source) in real_path(output).parents for source in inputs):
        for path in walk(output):
            if kind_of(path) and path not in targets:
                raise P2uieError(
                    f"{output}: it is inside the input and holds other footage, such as {path.name}, "
                    "so it is never overwritten"
                )


def make_plan(
    inputs: Sequence[Path],
    output: Path | None,
    overwrite: bool,
    into_folder: bool = False,
    also_read: Sequence[Path] = (),
    ending: str = "_enhanced",
) -> Plan:
    """`output` names a file when there is one input file and it has an extension; otherwise a folder."""
    output = output and _without_dots(output)
    into_folder = bool(output and _is_destination_folder(output, inputs, into_folder))
    first = output or default_output(inputs[0], ending)
    plan = Plan(first if into_folder or _is_folder(inputs[0]) else first.parent, bool(output and not into_folder))
    pairs: list[tuple[Path, Path]] = []
    for source in dict.fromkeys(inputs):
        target = output or default_output(source, ending)
        if _is_folder(source):
            mirror = target / real_path(source).name if output and len(inputs) > 1 else target
            pairs += _mirror(source, mirror, target, plan)
        else:
            pairs.append((source, target / _output_name(source) if into_folder else target))
    if output and overwrite and any(os.path.lexists(target) for _, target in pairs):
        _check_holds_only_results(output, inputs, {target for _, target in pairs})

    one_result = len(inputs) == 1 and not _is_folder(inputs[0]) and not into_folder
    originals = _Inputs([*(source for source, _ in pairs), *also_read])
    claimed: dict[Path, Path] = {}
    for source, target in pairs:
        try:
            job = _job(source, target, originals)
            if target in claimed:
                if _identities(source) & _identities(claimed[target]):  # one input, given under two spellings
                    continue
                raise P2uieError(f"{source}: {claimed[target]} has the same name; enhance them into separate folders")
            claimed[target] = source
            if job.existing and not overwrite and one_result:
                raise P2uieError(f"{target}: it exists already; --overwrite replaces it")
            (plan.done if job.existing and not overwrite else plan.jobs).append(job)
        except P2uieError as error:
            plan.failures.append(str(error))
        except OSError as error:
            plan.failures.append(f"{error.filename or source}: {reason(error)}")
    return plan
