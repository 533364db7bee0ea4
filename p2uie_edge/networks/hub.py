"""Pretrained files, by name. The network is used only for a named model that is not in the cache."""

from __future__ import annotations

import logging
import re
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from p2uie_edge.errors import P2uieError, reason

log = logging.getLogger(__name__)


def weights_of(prefix: str) -> list[str]:
    return [f"{prefix}config.json", f"{prefix}diffusion_pytorch_model.safetensors"]


def locate(repository: str, files: list[str], together: dict[str, list[str]] | None = None) -> Path:
    """The folder that holds `files`: `repository` itself, or the Hugging Face repository of that name.

    `together` lists everything that a model needs, where that spans repositories.
    """
    if (folder := Path(repository).expanduser()).is_dir():
        return folder
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", repository):  # a mistyped path is not sent to a server
        raise P2uieError(f"{repository}: no such folder, and not a Hugging Face name of the form owner/model")
    paths = [try_to_load_from_cache(repository, name) for name in files]
    if not all(isinstance(path, str) for path in paths):
        log.info("downloading %s", repository)
        try:
            paths = [hf_hub_download(repository, name) for name in files]
        except Exception as error:  # the hub, its HTTP library and the disk each raise their own
            wanted = together or {repository: files}
            commands = " && ".join(
                f"hf download {name} {' '.join(needed)} --local-dir DIR" for name, needed in wanted.items()
            )
            raise P2uieError(
                f"could not download {repository} ({reason(error)}). On a machine with internet run `{commands}`, "
                "copy DIR here, and give its path in place of the name"
            ) from error
    return Path(str(paths[0])).parents[files[0].count("/")]
