"""The node's status on /diagnostics, once a second."""

from __future__ import annotations

import os
import time
from collections import Counter, deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

from p2uie_edge.failsafe import FailsafeEnhancer
from p2uie_edge.pairing import Pairer

SILENT = 2.0  # seconds without a frame, after which a camera is reported
WINDOW = 300  # frames in each percentile
_RATES = {"input_hz": "received", "output_hz": "published", "model_hz": "model"}


class _Finding(NamedTuple):
    level: Any  # one of DiagnosticStatus's
    text: str


class Health:
    def __init__(self, topics: list[str], pairer: Pairer[Any] | None) -> None:
        self.counts: Counter[str] = Counter()
        self.processing, self.latency = deque[float](maxlen=WINDOW), deque[float](maxlen=WINDOW)
        self.bad_frame = ""  # the latest cause
        self._topics, self._pairer = topics, pairer
        self._last_frame = [time.monotonic()] * len(topics)
        self._last_report, self._last_counts = time.monotonic(), Counter[str]()

    def reset_silence(self, eye: int) -> None:
        self._last_frame[eye] = time.monotonic()

    def _warnings(self, now: float, recent: Counter[str], listening: bool) -> Iterator[str]:
        silent = [topic for topic, last in zip(self._topics, self._last_frame, strict=True) if now - last > SILENT]
        if listening and silent:
            yield f"silent camera: no frames on {', '.join(silent)}"
        if recent["bad"]:
            yield f"skipping bad frames: {self.bad_frame}"
        if recent["dropped"] > recent["published"] / 10:
            yield "dropping frames"
        pairer = self._pairer
        if listening and not silent and pairer and not pairer.synchronised and pairer.offset is not None:
            apart = f"stamps {abs(pairer.offset) * 1e3:.1f} ms apart"
            yield f"the cameras are not synchronised ({apart}; see pair_tolerance): pairing each frame with its nearest"

    def status(
        self,
        name: str,
        failsafe: FailsafeEnhancer,
        tracking: FailsafeEnhancer,
        settings: dict[str, Any],
        dropped: int,
        listening: bool,
    ) -> Any:
        now, counts = time.monotonic(), self.counts.copy()
        counts["dropped"] += dropped
        counts["model"] = failsafe.enhancer.model_runs if failsafe.enhancer else 0
        recent, seconds = counts - self._last_counts, now - self._last_report
        self._last_report, self._last_counts = now, counts
        found = []
        for what, enhancer in ("frames", failsafe), ("frames for tracking", tracking):
            if enhancer.problem:
                level = DiagnosticStatus.ERROR if enhancer.load_finished.is_set() else DiagnosticStatus.WARN
                found.append(_Finding(level, f"passing {what} through: {enhancer.problem}"))
        found += [_Finding(DiagnosticStatus.WARN, text) for text in self._warnings(now, recent, listening)]
        if not listening:
            found.append(_Finding(DiagnosticStatus.OK, "idle: no subscribers"))
        if not settings["enabled"]:
            found.append(_Finding(DiagnosticStatus.OK, "disabled: passing frames through"))
        found = found or [_Finding(DiagnosticStatus.OK, "enhancing")]
        resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
        values = {
            "model": settings["model"],
            "backend": failsafe.enhancer.backend if failsafe.enhancer else "none",
            **{name: f"{recent[key] / seconds:.1f}" for name, key in _RATES.items()},
            **{f"frames_{key}": counts[key] for key in ("received", "published", "dropped", "bad")},
            "memory_mb": f"{resident_pages * os.sysconf('SC_PAGE_SIZE') / 1e6:.0f}",
        }  # fmt: skip
        if self._pairer and self._pairer.offset is not None:
            values["stereo_offset_ms"] = f"{self._pairer.offset * 1e3:.1f}"
        for label, window in ("processing", self.processing.copy()), ("latency", self.latency.copy()):
            values |= {f"{label}_p{p}_ms": f"{np.percentile(window, p) * 1e3:.1f}" for p in (50, 95, 99) if window}
        return DiagnosticStatus(
            level=max(finding.level for finding in found), name=name, hardware_id=self._topics[0],
            message="; ".join(finding.text for finding in found),
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )  # fmt: skip
