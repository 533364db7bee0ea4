"""What the node says about itself, once a second."""

from __future__ import annotations

import os
import time
from collections import Counter, deque
from pathlib import Path
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

from p2uie_edge.failsafe import FailsafeEnhancer

SILENT = 2.0  # seconds without a frame, after which a camera is reported
WINDOW = 300  # frames behind each percentile
_RATES = {"input_hz": "received", "output_hz": "published", "model_hz": "model"}


class Health:
    def __init__(self, topics: list[str]) -> None:
        self.counts: Counter[str] = Counter()
        self.processing, self.latency = deque[float](maxlen=WINDOW), deque[float](maxlen=WINDOW)
        self.bad_frame = ""  # the latest cause
        self._topics = topics
        self._heard = [time.monotonic()] * len(topics)
        self._then, self._before = time.monotonic(), Counter[str]()

    def hear(self, eye: int) -> None:
        self._heard[eye] = time.monotonic()

    def status(self, name: str, live: FailsafeEnhancer, settings: dict[str, Any], dropped: int, listening: bool) -> Any:
        now, counts = time.monotonic(), self.counts.copy()
        counts["dropped"] += dropped
        counts["model"] = live.enhancer.model_runs if live.enhancer else 0
        recent, seconds = counts - self._before, now - self._then
        self._then, self._before = now, counts
        silent = [topic for topic, heard in zip(self._topics, self._heard, strict=True) if now - heard > SILENT]
        severity = DiagnosticStatus.ERROR if live.load_finished.is_set() else DiagnosticStatus.WARN
        findings = [
            (severity, live.problem and f"passing frames through: {live.problem}"),
            (DiagnosticStatus.WARN, listening and silent and f"silent camera: no frames on {', '.join(silent)}"),
            (DiagnosticStatus.WARN, recent["bad"] and f"skipping bad frames: {self.bad_frame}"),
            (DiagnosticStatus.WARN, recent["dropped"] > recent["published"] / 10 and "dropping frames"),
            (DiagnosticStatus.OK, not listening and "idle: nobody listens"),
            (DiagnosticStatus.OK, not settings["enabled"] and "disabled: passing frames through"),
        ]  # fmt: skip
        found = [(level, text) for level, text in findings if text] or [(DiagnosticStatus.OK, "enhancing")]
        resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
        values = {
            "model": settings["model"],
            "backend": live.enhancer.backend if live.enhancer else "none",
            **{name: f"{recent[key] / seconds:.1f}" for name, key in _RATES.items()},
            **{f"frames_{key}": counts[key] for key in ("received", "published", "dropped", "bad")},
            "memory_mb": f"{resident_pages * os.sysconf('SC_PAGE_SIZE') / 1e6:.0f}",
        }  # fmt: skip
        for label, window in ("processing", self.processing.copy()), ("latency", self.latency.copy()):
            values |= {f"{label}_p{p}_ms": f"{np.percentile(window, p) * 1e3:.1f}" for p in (50, 95, 99) if window}
        return DiagnosticStatus(
            level=max(level for level, _ in found), name=name, hardware_id=self._topics[0],
            message="; ".join(str(text) for _, text in found),
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )  # fmt: skip
