"""p2uie evaluate"""

import json
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from p2uie_edge.atomic import atomic
from p2uie_edge.cli import options
from p2uie_edge.errors import P2uieError

if TYPE_CHECKING:
    from p2uie_benchmarks.quality.evaluate import Result


def _named(entries: list[str], taken: list[str]) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for entry in entries:
        name, _, path = (Path(entry).resolve().name, "", entry) if Path(entry).exists() else entry.partition("=")
        if not path or not Path(path).exists():
            raise P2uieError(f"{entry}: no such folder; give --outputs FOLDER or --outputs NAME=FOLDER")
        if name in (*taken, *named):
            raise P2uieError(f"{entry}: two methods are called {name}; name this one as NAME=FOLDER")
        named[name] = Path(path)
    return named


def _summary(result: "Result") -> Iterator[str]:
    from p2uie_benchmarks.quality.report import NO_VERDICT, metrics_of, number
    from p2uie_benchmarks.speed.rows import aligned

    yield from result.verdict.sentences() if result.verdict else [NO_VERDICT]
    yield from result.sampled
    lines, raw = [["", *result.figures]], result.figures["raw"]
    for name in metrics_of(result.figures):
        lines.append([name, *(number(each[name]) if name in each else "-" for each in result.figures.values())])
    yield f"\n{aligned(lines)}"
    for method, names in result.unimproved().items():
        changes = (f"{name} ({number(raw[name])} to {number(result.figures[method][name])})" for name in names)
        yield f"{method} does not help with {', '.join(changes)}"


def main(
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Folders of photos, videos or bags.")],
    output: Annotated[Path, Option("--output", "-o", help="The HTML report.")] = Path("report.html"),
    model: Annotated[list[str] | None, Option(help="Repeat it for several. Default: lite.")] = None,
    render: Annotated[str, Option(help="guided or direct, for diffusion models.")] = "guided",
    outputs: Annotated[list[str] | None, Option(help="NAME=FOLDER of another method's results.")] = None,
    references: Annotated[Path | None, Option(help="LSUI, UIEB and EUVP folders are recognised without it.")] = None,
    metric: Annotated[
        list[str] | None,
        Option(help="A pyiqa metric, such as musiq, paq2piq or uranker; repeat it for several. It is downloaded."),
    ] = None,
    paper_protocol: Annotated[
        bool,
        Option(
            "--paper-protocol",
            help="Enhance photos at 1024x1024. With no --metric, download and score musiq, paq2piq and uranker.",
        ),
    ] = False,
    ordered: Annotated[bool, Option("--ordered", help="A folder's photos overlap, in name order.")] = False,
    colmap: Annotated[bool, Option(help="Also reconstruct each sequence with COLMAP, which takes minutes.")] = False,
    frames: Annotated[
        int | None,
        Option(min=2, max=10_000, help="How many frames to sample of each input. Default: up to 1,600, or 16 photos."),
    ] = None,
    topic: options.Topic = None,
    json_file: Annotated[Path | None, Option("--json", help="Also write the figures here.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Say which picture to feed a tracker on your dive, and measure raw frames, CLAHE, ours and other methods'."""
    from p2uie_benchmarks import machine
    from p2uie_benchmarks.quality import report
    from p2uie_benchmarks.quality.evaluate import PAPER_INPUT, Evaluation
    from p2uie_benchmarks.quality.learned import TABLE_2, LearnedMetrics, average_rank
    from p2uie_benchmarks.quality.sets import find_sets
    from p2uie_benchmarks.quality.verdict import CLAHE, RAW, TRACKING
    from p2uie_edge import Enhancer
    from p2uie_edge.models.resolve import resolve

    options.check_new(output, ".html", overwrite)
    if json_file:
        options.check_new(json_file, ".json", overwrite)
    sets = [dataset for path in inputs for dataset in find_sets(path, references)]
    if colmap and (ordered or not all(dataset.photos for dataset in sets)):
        import_module("pycolmap")  # if it is missing, say so before the work
    enhancers, slow = {}, False
    for name in model or ["lite"]:
        source = resolve(name)
        draws, slow = source.estimator.draws_picture, slow or not source.estimator.fast
        size = PAPER_INPUT if paper_protocol and draws and not source.bundle else None
        enhancers[name] = Enhancer(name, render=render if draws else "guided", size=size)
    others = _named(outputs or [], [RAW, CLAHE, TRACKING, *enhancers])
    learned = LearnedMetrics(metric or (TABLE_2 if paper_protocol else ()))  # nothing is downloaded unasked
    evaluation = Evaluation(enhancers, others, learned, frames, slow, topic, ordered, colmap, paper_protocol)
    for dataset in sets:
        evaluation.other_outputs(dataset)  # a missing file is named before the work
    results = []
    for dataset in sets:
        print(dataset.path, flush=True)
        with options.progress_bars() as start_bar:
            results.append(evaluation(dataset, start_bar))
        print(*_summary(results[-1]), "", sep="\n", flush=True)

    ranks = average_rank([
        {method: -row[name] if measure.lower_better else row[name]
         for method, row in result.figures.items() if name in row}
        for result in results for name, measure in learned.metrics.items()
    ])  # fmt: skip
    notes = [f"{name} is missing: {why}" for name, why in learned.missing.items()]
    if ranks:
        notes.append(f"The average rank is over {', '.join(learned.metrics)}.")
    elif not learned.missing:
        notes.append(f"To download and score the learned metrics, add --metric {' --metric '.join(TABLE_2)}")
    if not colmap and any(result.verdict for result in results):
        notes.append("For a 3D reconstruction, add --colmap")
    about = machine.describe()
    with atomic(output) as partial:
        page = report.page(results, ranks, learned.measures(), notes, about)
        partial.write_text(page, encoding="utf-8", errors="replace")
    if json_file:
        document = {
            "machine": about,
            "verdicts": {result.name: result.verdict.as_json() for result in results if result.verdict},
            "sampled": {result.name: " ".join(result.sampled) for result in results},
            "sets": {result.name: result.figures for result in results},
            "average_rank": ranks,
            "missing": learned.missing,
        }
        with atomic(json_file) as partial:
            partial.write_text(json.dumps(document, indent=2))
    print(*(f"Average rank of {method}: {rank:.2f}" for method, rank in ranks.items()), *notes, sep="\n")
    print(f"The report, which explains each measure, is {output}")
