"""A bundle's engines in the cache, which is keyed by the model, the TensorRT version and the GPU."""

from __future__ import annotations

import logging
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from p2uie_edge.atomic import atomic, exclusive, version_of
from p2uie_edge.errors import P2uieError
from p2uie_edge.models.bundle import Bundle, sha256

log = logging.getLogger(__name__)


def cache_of(bundle: Bundle) -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(home, "p2uie", "engines", bundle.fingerprint)


def _digest_file(engine: Path) -> Path:
    return engine.with_suffix(".sha256")


def _is_intact(engine: Path) -> bool:
    digest = _digest_file(engine)
    return engine.exists() and digest.exists() and digest.read_bytes() == sha256(engine).encode()


class Engines:
    def __init__(self, bundle: Bundle, trt: Any, gpu_name: str) -> None:
        if bundle.precision == "int8" and bundle.target == "cpu":
            raise P2uieError(f"{bundle.folder}: its INT8 is in ONNX Runtime's form; export it without --target cpu")
        self.bundle = bundle
        self.folder = cache_of(bundle) / re.sub(r"[^\w.]+", "-", f"{trt.__name__} {trt.__version__} {gpu_name}")
        self.paths = [(self.folder / name).with_suffix(".engine") for name in bundle.graphs]
        self.checked = self.folder / "checked"  # exists once the engines have matched the reference outputs
        self._versions = {path: version_of(_digest_file(path)) for path in self.paths}

    def missing(self) -> list[Path]:
        """The engine files that are absent or damaged."""
        return [path for path in self.paths if not _is_intact(path)]

    def discard(self) -> None:
        for path in self.checked, *self.paths:
            path.unlink(missing_ok=True)

    def build(self, paths: list[Path]) -> None:
        """If another process is building, waits for it and keeps what it built."""
        with exclusive(self.folder / "engines", wait=True):
            for path in paths:
                built_meanwhile = version_of(_digest_file(path)) != self._versions[path] and _is_intact(path)
                if not built_meanwhile:
                    self._build(path)
                self._versions[path] = version_of(_digest_file(path))

    def _build(self, path: Path) -> None:
        onnx, started = self.bundle.folder / f"{path.stem}.onnx", time.perf_counter()
        log.info("building the %s engine; on a Jetson this can take many minutes", path.stem)
        self.checked.unlink(missing_ok=True)
        with atomic(path) as partial:
            command = [sys.executable, "-m", "p2uie_edge.backends.tensorrt.builder", str(onnx.absolute()), str(partial)]
            child = subprocess.run(command, capture_output=True, text=True, errors="replace")
            if child.returncode:
                killed = f"killed by signal {-child.returncode}, often for lack of memory: add swap, or export smaller"
                cause = killed if child.returncode < 0 else " ".join(child.stderr.strip().splitlines()[-2:])
                raise P2uieError(f"{onnx}: TensorRT could not build it ({cause})")
        with atomic(_digest_file(path)) as partial:
            partial.write_text(sha256(path))
        log.info("built it in %.0f s", time.perf_counter() - started)
