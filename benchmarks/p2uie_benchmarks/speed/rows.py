"""A benchmark's results: one row for each thing that was timed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

Row = dict[str, Any]
_COLUMNS = {
    "interface": "interface", "model": "model", "backend": "backend", "precision": "precision", "size": "size",
    "mean_ms": "mean ms", "p50_ms": "p50", "p99_ms": "p99", "hz": "Hz", "cpu_ms": "CPU ms", "host_mb": "peak MB",
    "noise": "added noise", "against": "against its baseline",
}  # fmt: skip
_NOT_UNDER_ALSO = {*_COLUMNS, "width", "height", "p95_ms", "baseline"}
_NOT_UNDER_ALSO |= {"times_baseline_speed", "times_baseline_time", "times_baseline_cpu"}
# These do a job that their baseline does too, and are shown as a speed. The rest add to their baseline's work.
_SHOWN_AS_SPEED = {"python", "tracking", "noisy", "network", "busy"}


def row(interface: str, model: str, size: tuple[int, int], seconds: Sequence[float], **more: Any) -> Row:
    ms = np.array(seconds) * 1e3
    spread = {f"p{p}_ms": round(float(np.percentile(ms, p)), 3) for p in (50, 95, 99)}
    about: Row = {"interface": interface, "model": model, "backend": None, "precision": None}
    about |= {"width": size[0], "height": size[1]}
    return about | {"mean_ms": round(float(ms.mean()), 3), **spread, "hz": round(1e3 / float(ms.mean()), 2)} | more


def against(baseline: Row, rows: list[Row]) -> list[Row]:
    for other in rows:
        other["baseline"] = baseline["model"]
        other["times_baseline_speed"] = round(baseline["mean_ms"] / other["mean_ms"], 3)
        other["times_baseline_time"] = round(other["mean_ms"] / baseline["mean_ms"], 3)
        other["times_baseline_cpu"] = round(other["cpu_ms"] / baseline["cpu_ms"], 3) if baseline["cpu_ms"] else None
    return [baseline, *rows]


def _ratios(entry: Row) -> str | None:
    if "baseline" not in entry:
        return None
    if entry["interface"] in _SHOWN_AS_SPEED:
        ratio = f"{entry['times_baseline_speed']:.2f} × as fast"
    else:
        ratio = f"{entry['times_baseline_time']:.2f} × the time"
    return f"{ratio}, {entry['times_baseline_cpu']:.2f} × the CPU" if entry["times_baseline_cpu"] else ratio


def table(rows: list[Row]) -> str:
    def cell(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:.2f}" if value < 100 else f"{value:.0f}"
        return "-" if value is None else str(value)

    lines = [[*_COLUMNS.values(), "also"]]
    for entry in rows:
        also = ", ".join(
            f"{key} {cell(value)}" for key, value in entry.items() if key not in _NOT_UNDER_ALSO and value is not None
        )
        values = entry | {"size": f"{entry['width']}x{entry['height']}", "against": _ratios(entry)}
        lines.append([*(cell(values.get(key)) for key in _COLUMNS), also])
    return aligned(lines)


def aligned(lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(text.ljust(width) for text, width in zip(line, widths, strict=True)).rstrip() for line in lines
    )
