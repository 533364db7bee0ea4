import os
import signal
from pathlib import Path

import pytest
from helpers import need

from p2uie_edge import Enhancer

# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data():
    """Real footage, laid out as docs/training.md describes, with `dev` beside `train`."""
    folder = os.environ.get("P2UIE_DATA")
    need(folder and Path(folder, "dev").is_dir(), "P2UIE_DATA does not name a folder of real footage")
    return Path(folder).resolve()


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    """Engines go to a fresh cache, and pretrained models stay where they are."""
    monkeypatch.setenv("HF_HOME", os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))


@pytest.fixture
def enhancer():
    return Enhancer()


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """A small seeded diffusion model, as a plain diffusers folder with its text encoder."""
    from diffusion_models import write_checkpoint

    return write_checkpoint(tmp_path_factory.mktemp("checkpoint"))


@pytest.fixture(scope="session")
def bundle(checkpoint, tmp_path_factory):
    from p2uie_export.export import export

    return export(checkpoint, tmp_path_factory.mktemp("bundle"), "fp16", size=(64, 48)).folder
