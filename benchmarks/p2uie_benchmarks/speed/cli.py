"""p2uie bench"""

import json
import logging
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Option

from p2uie_edge.atomic import atomic
from p2uie_edge.cli import options
from p2uie_edge.errors import P2uieError
from p2uie_edge.io.files import DEMO_CLIP

QUICK = ["python", "network", "tracking", "noisy", "busy", "photo", "folder", "video", "bag"]
LIVE = ["stream", "view", "station", "ros"]
LARGEST = 8192


def main(
    model: Annotated[list[str] | None, Option(help="Repeat it for several. Default: lite.")] = None,
    backend: Annotated[list[str] | None, Option(help="Repeat it for several. Default: auto.")] = None,
    size: Annotated[list[str] | None, Option(metavar="WxH", help="Of the frames. Repeat it for several.")] = None,
    interface: Annotated[
        list[str] | None, Option(help=f"Any of {', '.join([*QUICK, *LIVE])}. Default: all but the last four.")
    ] = None,
    peer: Annotated[list[Path] | None, Option(help="An image-to-image ONNX model to time as well.")] = None,
    footage: Annotated[Path | None, Option(help="Your own video, bag or photos. Default: a synthetic clip.")] = None,
    topic: options.Topic = None,
    noise: Annotated[float, Option(min=0, max=50, help="Sensor noise to add to it, in levels of 255.")] = 0,
    seconds: Annotated[float | None, Option(min=0.05, max=2000, help="Measure for longer than a quick look.")] = None,
    threads: options.Threads = None,
    json_file: Annotated[Path | None, Option("--json", help="Also write the rows, hardware and versions here.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Time each interface beside its baseline, in one run."""
    from p2uie_benchmarks import machine
    from p2uie_benchmarks.speed import canvas, commands, library, ros, rows, stream, table9
    from p2uie_benchmarks.speed.workload import Subject, Workload
    from p2uie_edge.models.resolve import resolve

    runs = library.python, library.tracking, library.noisy, library.busy, table9.network
    file_runs = commands.photo, commands.folder, commands.video, commands.bag
    live_runs = stream.stream, ros.ros, canvas.view, canvas.station
    benchmarks = {run.__name__: run for run in (*runs, *file_runs, *live_runs)}
    if unknown := set(interface or ()) - set(benchmarks):
        raise P2uieError(f"{unknown.pop()}: an interface is one of {', '.join([*QUICK, *LIVE])}")
    if json_file:
        options.check_new(json_file, ".json", overwrite)
    sizes = [options.parse_size(text) or (0, 0) for text in size or ()]
    if not all(256 <= width <= LARGEST and 16 <= height <= LARGEST for width, height in sizes):
        raise P2uieError(f"sizes run from 256x16 to {LARGEST}x{LARGEST}")
    subjects = [Subject(name, runs_on, threads) for name in model or ["lite"] for runs_on in backend or ["auto"]]
    slow = not all(resolve(subject.model).estimator.fast for subject in subjects)  # files would take it hours
    logging.getLogger("p2uie_edge.io.streams").setLevel(logging.ERROR)  # the timed streams pause between their turns
    about, results = machine.describe(), list[rows.Row]()
    print(f"{about['board'] or about['cpu']}, {about['cores']} cores, {about['gpu'] or 'no GPU'}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        workload = Workload(subjects, footage or DEMO_CLIP, topic, sizes, seconds, Path(scratch), peer or [], noise)
        for name in dict.fromkeys(interface or (QUICK[:2] if slow else QUICK)):
            results += (entry | {"noise": entry.get("noise", noise)} for entry in benchmarks[name](workload))
    print(rows.table(results))
    print("A dash is not measured. A row's baseline is the one above it that has no ratio.")
    if json_file:
        with atomic(json_file) as partial:
            partial.write_text(json.dumps({"machine": about, "rows": results}, indent=2) + "\n")
