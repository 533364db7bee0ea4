"""Pretrained files, by name. The network is used only for a named model that is not in the cache."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import RemoteEntryNotFoundError

from p2uie_edge.errors import P2uieError, reason

log = logging.getLogger(__name__)


def weights_of(prefix: str) -> list[str]:
    return [f"{prefix}config.json", f"{prefix}diffusion_pytorch_model.safetensors"]


def _cached(repository: str, name: str) -> str | None:
    path = try_to_load_from_cache(repository, name)
    return path if isinstance(path, str) else None


def _downloaded(repository: str, name: str) -> str | None:
    try:
        return hf_hub_download(repository, name)
    except RemoteEntryNotFoundError:
        return None


def _find(repository: str, name: str, get: Callable[[str, str], str | None]) -> str | None:
    """The file's path or, for weights that are stored in shards, their index's, once every shard is there."""
    if (path := get(repository, name)) or not name.endswith(".safetensors"):
        return path
    if not (index := get(repository, f"{name}.index.json")):
        return None
    shards = sorted(set(json.loads(Path(index).read_bytes())["weight_map"].values()))
    return index if all(get(repository, PurePosixPath(name).with_name(shard).as_posix()) for shard in shards) else None


def locate(repository: str, files: list[str], together: dict[str, list[str]] | None = None) -> Path:
    """The folder that holds `files`: `repository` itself, or the Hugging Face repository of that name.

    `together` lists everything that a model needs, where that spans repositories.
    """
    if (folder := Path(repository).expanduser()).is_dir():
        return folder
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", repository):  # a mistyped path is not sent to a server
        raise P2uieError(f"{repository}: no such folder, and not a Hugging Face name of the form owner/model")
    paths = [_find(repository, name, _cached) for name in files]
    if not all(paths):
        log.info("downloading %s", repository)
        try:
            paths = [_find(repository, name, _downloaded) for name in files]
        except Exception as error:  # the hub, its HTTP library and the disk each raise their own
            wanted = together or {repository: files}
            commands = " && ".join(
                f"hf download {name} {' '.join(needed)} --local-dir DIR" for name, needed in wanted.items()
            )
            raise P2uieError(
                f"could not download {repository} ({reason(error)}). On a machine with internet run `{commands}`, "
                "copy DIR here, and give its path in place of the name"
            ) from error
        if not all(paths):
            raise P2uieError(f"{repository}: it has no {files[paths.index(None)]} (pickled weights are never loaded)")
    return Path(str(paths[0])).parents[files[0].count("/")]
