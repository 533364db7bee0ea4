"""p2uie evaluate"""

import json
from importlib import import_module
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from p2uie_edge.atomic import atomic
from p2uie_edge.cli import options
from p2uie_edge.errors import P2uieError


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
    colmap: Annotated[bool, Option(help="Reconstruct each sequence with COLMAP.")] = True,
    frames: Annotated[int, Option(min=2, max=1000, help="How many frames of each sequence to use.")] = 90,
    topic: options.Topic = None,
    json_file: Annotated[Path | None, Option("--json", help="Also write the figures here.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Measure picture quality and use to SLAM, for raw frames, CLAHE, our models and other methods' outputs."""
    from p2uie_benchmarks import machine
    from p2uie_benchmarks.quality import report
    from p2uie_benchmarks.quality.evaluate import PAPER_INPUT, Evaluation
    from p2uie_benchmarks.quality.learned import TABLE_2, LearnedMetrics, average_rank
    from p2uie_benchmarks.quality.sets import find_sets
    from p2uie_benchmarks.speed.rows import aligned
    from p2uie_edge import Enhancer
    from p2uie_edge.models.resolve import resolve

    options.check_new(output, ".html", overwrite)
    if json_file:
        options.check_new(json_file, ".json", overwrite)
    sets = [dataset for path in inputs for dataset in find_sets(path, references)]
    if colmap and (ordered or not all(dataset.photos for dataset in sets)):
        import_module("pycolmap")  # if it is missing, say so before the work
    enhancers = {}
    for name in model or ["lite"]:
        source = resolve(name)
        draws = source.estimator.draws_picture
        size = PAPER_INPUT if paper_protocol and draws and not source.bundle else None
        enhancers[name] = Enhancer(name, render=render if draws else "guided", size=size)
    others = _named(outputs or [], ["raw", "CLAHE", *enhancers])
    learned = LearnedMetrics(metric or (TABLE_2 if paper_protocol else ()))  # nothing is downloaded unasked
    evaluation = Evaluation(enhancers, others, learned, frames, topic, ordered, colmap, paper_protocol)
    for dataset in sets:
        evaluation.other_outputs(dataset)  # a missing file is named before the work
    with options.progress_bars() as bar:
        results = []
        for dataset in sets:
            evaluate = evaluation.photos if dataset.photos else evaluation.clip
            results.append(evaluate(dataset, bar(dataset.path.name)))

    ranks = average_rank([
        {method: -row[name] if measure.lower_better else row[name] for method, row in result.figures.items()}
        for result in results for name, measure in learned.metrics.items()
    ])  # fmt: skip
    notes = [f"{name} is missing: {why}" for name, why in learned.missing.items()]
    if ranks:
        notes.append(f"The average rank is over {', '.join(learned.metrics)}.")
    elif not learned.missing:
        notes.append(f"To download and score the learned metrics, add --metric {' --metric '.join(TABLE_2)}")
    for result in results:
        lines = [["", *result.figures]]
        for name in report.metrics_of(result.figures):
            cells = (f"{scores[name]:.4g}" if name in scores else "-" for scores in result.figures.values())
            lines.append([name, *cells])
        print(f"{result.name} ({result.count})", aligned(lines), *result.unimproved_lines(), "", sep="\n")
    print(*notes, *(f"  {method}: {rank:.2f}" for method, rank in ranks.items()), f"The report is {output}", sep="\n")
    about = machine.describe()
    with atomic(output) as partial:
        partial.write_text(report.page(results, ranks, notes, about), encoding="utf-8", errors="replace")
    if json_file:
        figures = {result.name: result.figures for result in results}
        document = {"machine": about, "sets": figures, "average_rank": ranks, "missing": learned.missing}
        with atomic(json_file) as partial:
            partial.write_text(json.dumps(document, indent=2))
