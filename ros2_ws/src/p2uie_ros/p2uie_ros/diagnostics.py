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
from p2uie_edge.pairing import Pairer

SILENT = 2.0  # seconds without a frame, after which a camera is reported
WINDOW = 300  # frames behind each percentile
_RATES = {"input_hz": "received", "output_hz": "published", "model_hz": "model"}


def _passing_through(failsafe: FailsafeEnhancer, what: str) -> tuple[Any, Any]:
    severity = DiagnosticStatus.ERROR if failsafe.load_finished.is_set() else DiagnosticStatus.WARN
    return severity, failsafe.problem and f"passing {what} through: {failsafe.problem}"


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

    def _stereo_warning(self) -> str:
        if not self._pairer or self._pairer.synchronised or self._pairer.offset is None:
            return ""
        apart = f"stamps {abs(self._pairer.offset) * 1e3:.1f} ms apart"
        return f"the cameras are not synchronised ({apart}; see pair_tolerance): pairing each frame with its nearest"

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
        silent = [topic for topic, last in zip(self._topics, self._last_frame, strict=True) if now - last > SILENT]
        findings = [
            _passing_through(failsafe, "frames"),
            _passing_through(tracking, "frames for tracking"),
            (DiagnosticStatus.WARN, listening and silent and f"silent camera: no frames on {', '.join(silent)}"),
            (DiagnosticStatus.WARN, recent["bad"] and f"skipping bad frames: {self.bad_frame}"),
            (DiagnosticStatus.WARN, recent["dropped"] > recent["published"] / 10 and "dropping frames"),
            (DiagnosticStatus.WARN, listening and not silent and self._stereo_warning()),
            (DiagnosticStatus.OK, not listening and "idle: nobody listens"),
            (DiagnosticStatus.OK, not settings["enabled"] and "disabled: passing frames through"),
        ]  # fmt: skip
        found = [(level, text) for level, text in findings if text] or [(DiagnosticStatus.OK, "enhancing")]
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
            level=max(level for level, _ in found), name=name, hardware_id=self._topics[0],
            message="; ".join(str(text) for _, text in found),
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )  # fmt: skip
