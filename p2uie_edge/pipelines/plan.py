"""Decides where each input goes, before anything is written."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from p2uie_edge.errors import P2uieError, reason
from p2uie_edge.io.bags.folders import BAGS, is_bag_folder
from p2uie_edge.io.files import check_readable, kind_of, suffix, walk
from p2uie_edge.io.photo import PHOTOS, REFUSED
from p2uie_edge.io.video import CONTAINERS


@dataclass(frozen=True)
class Job:
    kind: str  # "photo", "video" or "bag"
    source: Path
    output: Path


@dataclass
class Plan:
    jobs: list[Job] = field(default_factory=list)
    done: list[Job] = field(default_factory=list)  # their outputs exist
    failures: list[str] = field(default_factory=list)
    ignored: int = 0  # files in folders that are not footage


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not kind_of(path)


def _writable_name(path: Path) -> Path:
    """Where a container cannot hold H.264, `.mp4` is added, not swapped in, so that no two names collide."""
    if path.name.endswith(".bag.active"):  # what ROS 1 calls a bag that it never finished
        return path.with_suffix("")
    return path.with_name(path.name + ".mp4") if kind_of(path) == "video" and suffix(path) not in CONTAINERS else path


def default_output(source: Path) -> Path:
    if source.is_dir():
        source = source.resolve()
        return source.with_name(source.name + "_enhanced")
    name = _writable_name(source)
    return name.with_stem(name.stem + "_enhanced")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _job(source: Path, output: Path) -> Job:
    check_readable(source)
    kind = kind_of(source)
    if not kind:
        raise P2uieError(f"{source}: not a kind of photo, video or bag that is known by its extension")
    if source.is_dir():
        if source.resolve().is_relative_to(output.resolve()) or output.resolve().is_relative_to(source.resolve()):
            raise P2uieError(f"{output}: it is, holds or lies inside the input, and inputs are never overwritten")
        if output.exists() and not is_bag_folder(output):
            raise P2uieError(f"{output}: it exists and is not a bag, so it is never replaced")
        if suffix(output) in BAGS:
            raise P2uieError(f"{output}: a bag that is a folder is written as a folder")
        return Job(kind, source, output)
    formats = {"photo": list(PHOTOS), "video": list(CONTAINERS)}.get(kind, [suffix(_writable_name(source))])
    if output.is_dir():
        raise P2uieError(f"{output}: it is a folder")
    if suffix(output) not in formats:
        raise P2uieError(f"{output}: a {kind} is written as {', '.join(formats)}")
    return Job(kind, source, output)


def _folder(folder: Path, output: Path, skip: Path, plan: Plan) -> Iterator[tuple[Path, Path]]:
    if folder.resolve() in (output.resolve(), skip.resolve()):
        raise P2uieError(f"{folder}: the output folder is the input folder, and inputs are never overwritten")
    found = False
    for path in walk(folder, skip, lambda error: plan.failures.append(f"{error.filename}: {reason(error)}")):
        if kind_of(path) or suffix(path) in REFUSED:
            found = True
            yield path, _writable_name(output / path.relative_to(folder))
        else:
            plan.ignored += 1
    if not found:
        plan.failures.append(f"{folder}: no photos, videos or bags in this folder")


def make_plan(inputs: Sequence[Path], output: Path | None, overwrite: bool, into_folder: bool = False) -> Plan:
    """`output` names a file when there is one input file and it has an extension; otherwise a folder."""
    plan, pairs = Plan(), list[tuple[Path, Path]]()
    one_file = len(inputs) == 1 and not _is_folder(inputs[0])
    if output and one_file and inputs[0].is_dir():  # a bag, whose output is a folder in any case
        into_folder = _is_folder(output)
    elif output and not (into_folder or output.is_dir()):
        into_folder = not (one_file and output.suffix)
        if into_folder and (output.exists() or kind_of(output)):
            raise P2uieError(f"{output}: the output must be a folder for this input, but this names a file")
    else:
        into_folder = bool(output)
    for source in dict.fromkeys(inputs):
        if _is_folder(source):
            target = output or default_output(source)
            pairs += _folder(
                source, target / source.resolve().name if output and len(inputs) > 1 else target, target, plan
            )
        elif output:
            pairs.append((source, _writable_name(output / source.absolute().name) if into_folder else output))
        else:
            pairs.append((source, default_output(source)))

    originals = {_identity(source) for source, _ in pairs if source.exists()}
    claimed: dict[Path, Path] = {}
    for source, target in pairs:
        try:
            job = _job(source, target)
            if claimed.setdefault(target, source) != source:
                raise P2uieError(f"{source}: {claimed[target]} has the same name; enhance them into separate folders")
            if target.exists() and _identity(target) in originals:
                raise P2uieError(f"{target}: this is an input, and inputs are never overwritten")
            if target.exists() and not overwrite and one_file and not into_folder:
                raise P2uieError(f"{target}: it exists already; --overwrite replaces it")
            (plan.done if target.exists() and not overwrite else plan.jobs).append(job)
        except P2uieError as error:
            plan.failures.append(str(error))
    return plan
