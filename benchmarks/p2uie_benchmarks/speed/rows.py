"""A benchmark's results: one row for each thing that was timed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

Row = dict[str, Any]
_COLUMNS = {
    "interface": "interface", "model": "model", "backend": "backend", "precision": "precision", "size": "size",
    "mean_ms": "mean ms", "p50_ms": "p50", "p99_ms": "p99", "hz": "Hz", "cpu_ms": "CPU ms", "host_mb": "host MB",
    "times_baseline_speed": "× baseline",
}  # fmt: skip
_NOT_UNDER_ALSO = {*_COLUMNS, "width", "height", "p95_ms", "baseline"}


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
    return [baseline, *rows]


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
        values = entry | {"size": f"{entry['width']}x{entry['height']}"}
        lines.append([*(cell(values.get(key)) for key in _COLUMNS), also])
    return aligned(lines)


def aligned(lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(text.ljust(width) for text, width in zip(line, widths, strict=True)).rstrip() for line in lines
    )
