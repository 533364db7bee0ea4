"""One HTML file that needs nothing else. Every name that a user supplied is escaped."""

from __future__ import annotations

from base64 import b64encode
from html import escape
from typing import Any

import cv2
import numpy as np

from p2uie_benchmarks.quality.evaluate import LOWER_IS_BETTER, Result
from p2uie_benchmarks.quality.features import grey
from p2uie_benchmarks.quality.saliency import saliency

WIDTH = 640
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>p2uie evaluate</title>
<style>
body { font: 15px system-ui, sans-serif; max-width: 80em; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
td, th { padding: 0.15em 0.8em; text-align: left; white-space: nowrap }
.bar { background: linear-gradient(90deg, #9cd0e6 var(--share), transparent 0); min-width: 8em }
.examples { display: grid; grid-template-columns: repeat(auto-fill, minmax(22em, 1fr)); gap: 1.5em }
figure { margin: 0 }
.pair { display: grid }
.pair img { grid-area: 1 / 1; width: 100% }
.pair img + img { clip-path: inset(0 0 0 var(--split, 50%)) }
input, .maps { width: 100%; margin: 0 }
</style>
<script>
addEventListener("input", ({ target }) => target.parentNode.style.setProperty("--split", target.value + "%"));
</script>
<h1>Evaluation</h1>
"""


def _image(picture: np.ndarray, alt: str, style: str = "") -> str:
    scale = min(1.0, WIDTH / picture.shape[1])
    _, data = cv2.imencode(".jpg", cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
    encoded = b64encode(data.tobytes()).decode()
    return f'<img class="{style}" alt="{escape(alt)}" src="data:image/jpeg;base64,{encoded}">'


def _maps(pictures: list[np.ndarray]) -> np.ndarray:
    size = 320, max(16, round(320 * pictures[0].shape[0] / pictures[0].shape[1]))
    edges = [cv2.resize(cv2.Canny(grey(p), 100, 200), size, interpolation=cv2.INTER_AREA) for p in pictures]
    salient = [
        cv2.convertScaleAbs(saliency(cv2.resize(p, size, interpolation=cv2.INTER_AREA)), alpha=255) for p in pictures
    ]
    return np.hstack(edges + salient)


def metrics_of(figures: dict[str, dict[str, float]]) -> list[str]:
    return list(dict.fromkeys(metric for scores in figures.values() for metric in scores))


def _plot(figures: dict[str, dict[str, float]]) -> str:
    """A table whose cells are bars."""
    rows = ["<tr><th>" + "".join(f"<th>{escape(method)}" for method in figures)]
    for metric in metrics_of(figures):
        values = [scores.get(metric) for scores in figures.values()]
        most = max(abs(value or 0) for value in values) or 1
        cells = (
            "<td>not measured" if v is None else f'<td class="bar" style="--share: {max(v, 0) / most:.0%}">{v:.4g}'
            for v in values
        )
        rows.append(f"<tr><th>{escape(metric)} {'↓' if metric in LOWER_IS_BETTER else '↑'}" + "".join(cells))
    return f"<table>{''.join(rows)}</table>"


def page(results: list[Result], ranks: dict[str, float], notes: list[str], machine: dict[str, Any]) -> str:
    parts = [_HEAD, *(f"<p>{escape(note)}</p>" for note in notes)]
    if ranks:
        parts.append(_plot({method: {"average_rank": rank} for method, rank in ranks.items()}))
    for result in results:
        parts += [f"<h2>{escape(result.name)} ({result.count})</h2>", _plot(result.figures)]
        parts += [*(f"<p>{escape(line)}</p>" for line in result.unimproved_lines()), '<div class="examples">']
        for name, pictures in result.examples.items():
            for method, picture in list(pictures.items())[1:]:
                pair = _image(pictures["raw"], "raw") + _image(picture, method)
                maps = _image(_maps([pictures["raw"], picture]), "edges and saliency, before and after", "maps")
                parts.append(f"<figure><figcaption>{escape(name)}: raw | {escape(method)}</figcaption>")
                parts.append(f'<div class="pair">{pair}</div><input type="range" aria-label="split">{maps}</figure>')
        parts.append("</div>")
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    parts.append(f"<p>Under each pair: edges, then saliency, before and after. {escape(versions)}</p></html>")
    return "\n".join(parts)
