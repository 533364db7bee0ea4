"""One HTML file that needs nothing else. Every name that a user supplied is escaped."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

from p2uie_benchmarks.quality import pictures
from p2uie_benchmarks.quality.evaluate import Result
from p2uie_benchmarks.quality.measures import FROM_THE_PAPER, GROUPS, MEASURES, Measure
from p2uie_benchmarks.quality.tracker import ENOUGH, LOST
from p2uie_benchmarks.quality.verdict import RAW, TRACKING, Verdict, listed, state

PAGE = Path(__file__).with_name("page")
LONG_TIMELINE = 12  # stretches, past which their labels are turned on end
NO_VERDICT = "Single photos give no verdict for a tracker. If these overlap in name order, add --ordered."
Figures = dict[str, dict[str, float]]  # by method, then by measure


def _image(jpeg: bytes, alt: str) -> str:
    return f'<img alt="{escape(alt)}" src="data:image/jpeg;base64,{b64encode(jpeg).decode()}">'


def _notes(sentences: list[str]) -> str:
    return f'<p class="note">{escape(" ".join(sentences))}</p>'


def number(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def metrics_of(figures: Figures) -> list[str]:
    return list(dict.fromkeys(metric for scores in figures.values() for metric in scores))


def _heading(method: str, verdict: Verdict | None) -> str:
    return escape(f"colour picture ({method})" if verdict and method in verdict.models else method)


def _verdict(result: Result) -> str:
    body = f"<p>{NO_VERDICT}</p>"
    if result.verdict:
        headline, *rest = map(escape, result.verdict.sentences())
        body = f'<p class="headline">{headline}</p>' + "".join(f"<p>{sentence}</p>" for sentence in rest)
    return f'<div class="verdict"><p class="note">{escape(result.name)}</p>{body}{_notes(result.sampled)}</div>'


def _timeline(verdict: Verdict, group: str) -> Iterator[str]:
    """`group` names its radio buttons. It opens on the stretch in which the best picture gains most."""
    stretches, best = verdict.stretches, verdict.ranking[0]
    gains = [stretch.tracking[best].matches - stretch.tracking[RAW].matches for stretch in stretches]
    shown = gains.index(max(gains))
    yield f"""<section><h3>Where tracking would be lost</h3>
        <p>Each column is one stretch, and each number counts its matches. Choose a column to see its pictures.</p>
        <p><span class="key enough">{ENOUGH} or more</span> is enough to start a map.
        <span class="key weak">{LOST} to {ENOUGH - 1}</span> may keep one going, but cannot start it.
        <span class="key lost">Under {LOST}</span> loses it.</p>
        <div class="wide"><table class="timeline{" long" * (len(stretches) > LONG_TIMELINE)}">"""
    for method in verdict.methods:
        counts = (stretch.tracking[method].matches for stretch in stretches)
        cells = "".join(f'<td class="{state(count)}">{round(count)}' for count in counts)
        yield f'<tr><th scope="row">{_heading(method, verdict)}{cells}'
    yield "<tr><th>"
    for index, stretch in enumerate(stretches):
        button = (
            f'<input type="radio" name="{group}" value="{index}" autocomplete="off"{" checked" * (index == shown)}>'
        )
        yield f"<td><label>{button}<span>{escape(stretch.label)}</span></label>"
    yield "</table></div>"
    for index, stretch in enumerate(stretches):
        yield f'<div class="point"{" hidden" * (index != shown)}>'
        for method, tracking in stretch.tracking.items():
            count = f'<span class="key {state(tracking.matches)}">{round(tracking.matches)} matches</span>'
            yield f"<figure>{_image(stretch.pictures[method], method)}"
            yield f"<figcaption>{count} {_heading(method, verdict)} at {escape(stretch.label)}</figcaption></figure>"
        yield "</div>"
    yield _notes(["Yellow dots are matches. Anything purple moves with the camera, and was left out."]) + "</section>"


def _row(name: str, measure: Measure, figures: Figures) -> str:
    values = [scores.get(name) for scores in figures.values()]
    most = max(abs(value or 0) for value in values) or 1
    cells = (
        "<td>&ndash;"
        if value is None
        else f'<td class="bar" style="--share: {max(value, 0) / most:.0%}">{number(value)}'
        for value in values
    )
    meaning = escape(measure.meaning + " Lower is better." * measure.lower_is_better)
    return f'<tr><th scope="row" title="{escape(name)}">{escape(measure.title)}<small>{meaning}</small>{"".join(cells)}'


def _measures(figures: Figures, learned: dict[str, Measure], verdict: Verdict | None = None) -> Iterator[str]:
    """A table whose cells are bars."""
    measured, headings = metrics_of(figures), "".join(f"<th>{_heading(method, verdict)}" for method in figures)
    yield '<div class="wide"><table class="measures">'
    for title, group in GROUPS.items():
        measures = group | learned if group is FROM_THE_PAPER else group
        if rows := [_row(name, measure, figures) for name, measure in measures.items() if name in measured]:
            yield f'<tr class="group"><th>{title}{headings}{"".join(rows)}'
    yield "</table></div>"


def _examples(result: Result) -> Iterator[str]:
    yield "<h3>Before and after</h3>"
    yield _notes(["Raw is on the left of each slider. Under it are the edges, then the saliency, before and after."])
    yield '<div class="examples">'
    for name, results in result.examples.items():
        raw = _image(pictures.jpeg(results[RAW]), RAW)
        for method, picture in list(results.items())[1:]:
            yield f"<figure><figcaption>{escape(name)}: {_heading(method, result.verdict)}</figcaption>"
            yield f'<div class="pair">{raw}{_image(pictures.jpeg(picture), method)}</div>'
            yield '<input type="range" aria-label="split">'
            if method != TRACKING:
                yield _image(pictures.edges_and_saliency([results[RAW], picture]), "edges and saliency")
            yield "</figure>"
    yield "</div>"


def _details(result: Result, group: str, learned: dict[str, Measure]) -> Iterator[str]:
    if result.verdict:
        yield from _timeline(result.verdict, group)
    yield "<h3>The measures</h3>" + _notes(["Higher is better, unless it says otherwise. A dash is not measured."])
    yield from _measures(result.figures, learned, result.verdict)
    for method, names in result.unimproved().items():
        titles = listed([MEASURES[name].title.partition(",")[0] for name in names])
        yield f"<p>No better than raw, for {_heading(method, result.verdict)}: {titles}.</p>"
    yield from _examples(result)


def page(
    results: list[Result],
    ranks: dict[str, float],
    learned: dict[str, Measure],
    notes: list[str],
    machine: dict[str, Any],
) -> str:
    """The verdicts come first, and then each set's details."""
    style, script = ((PAGE / name).read_text() for name in ("report.css", "report.js"))
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        f"<title>p2uie evaluate</title><style>{style}</style><script>{script}</script>",
        "<h1>What enhancement does for your footage</h1>",
        *map(_verdict, results),
    ]
    if ranks:
        parts += _measures({method: {"average_rank": rank} for method, rank in ranks.items()}, {})
    for index, result in enumerate(results):
        parts += [f"<h2>{escape(result.name)}</h2>"] if results[1:] else []
        parts += _details(result, f"set{index}", learned)
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    return "\n".join([*parts, "<h3>Notes</h3>", *(_notes([note]) for note in [*notes, versions]), "</html>"])
