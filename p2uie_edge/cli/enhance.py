"""p2uie enhance"""

from __future__ import annotations

import sys
import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import p2uie_edge
from p2uie_edge.cli import options
from p2uie_edge.errors import P2uieError
from p2uie_edge.media.plan import Plan, default_output, kind_of, make_plan

if TYPE_CHECKING:
    from p2uie_edge.media.batch import Batch

BALANCE = "p2uie-balance.json"


def main(
    inputs: Annotated[list[str], Argument(metavar="INPUT...", help="Photos, videos or folders.")],
    output: Annotated[
        str | None, Option("--output", "-o", help="A file or folder. Default: NAME_enhanced, beside the input.")
    ] = None,
    model: options.Model = "lite",
    backend: options.Backend = "auto",
    strength: Annotated[float, Option(help="From 0, which changes nothing, to 1.")] = 1.0,
    render: Annotated[str, Option(help="guided, or direct for a diffusion model's own pixels.")] = "guided",
    compare: Annotated[bool, Option("--compare", help="Write before beside after.")] = False,
    overwrite: options.Overwrite = False,
    consistent: Annotated[
        bool, Option("--consistent", help=f"One colour balance for all, saved as {BALANCE} in the output folder.")
    ] = False,
    balance: Annotated[Path | None, Option(help="Use the balance that --consistent saved on another day.")] = None,
    every: Annotated[int | None, Option(min=1, help="Run the model on every Nth frame of a video.")] = None,
    size: options.Size = None,
    threads: options.Threads = None,
) -> None:
    """Enhance photos, folders and videos."""
    started = time.perf_counter()
    sources, target = [Path(name) for name in inputs], Path(output) if output else None
    plan = make_plan(sources, target, overwrite, into_folder=bool(output and output.endswith("/")))
    if (consistent or balance) and render == "direct":
        raise P2uieError("one balance for all photos needs --render guided")
    written: Counter[str] = Counter()
    try:
        if plan.jobs:
            from p2uie_edge.correction.bands import cores
            from p2uie_edge.correction.survey import load_balance
            from p2uie_edge.media.batch import Batch

            enhancer = p2uie_edge.Enhancer(
                model, backend, strength, render, size=options.parse_size(size), every=every, threads=threads
            )
            batch = Batch(enhancer, threads or cores(), compare, load_balance(balance) if balance else None)
            if consistent and not balance:
                home = target or default_output(sources[0])
                _share_balance(batch, plan, (home.parent if kind_of(home) else home) / BALANCE, overwrite)
            _run(batch, plan, written)
    finally:
        _summarise(plan, written, target, time.perf_counter() - started)
    if plan.failures:
        raise Exit(1)


def _share_balance(batch: Batch, plan: Plan, path: Path, overwrite: bool) -> None:
    from p2uie_edge.correction.survey import load_balance, save_balance

    if plan.done and not path.exists():
        raise P2uieError(f"{plan.done[0].output}: it was made without --consistent; --overwrite makes all anew")
    if overwrite or not path.exists():
        save_balance(batch.measure_balance(plan.jobs), path)
    batch.fixed = load_balance(path)


def _run(batch: Batch, plan: Plan, written: Counter[str]) -> None:
    with options.progress_bars() as bar:
        for job, outcome in batch.run(plan.jobs, bar):
            if isinstance(outcome, str):
                plan.failures.append(outcome)
                continue
            written.update({job.kind: 1, "frame": outcome.frames})
            for note in outcome.notes:
                print(f"{job.source}: {note}", file=sys.stderr)
            if outcome.damage:
                kept = f"{options.counted(outcome.frames, 'readable frame')} written to {job.output}"
                plan.failures.append(f"{job.source}: {outcome.damage}; {kept}")


def _summarise(plan: Plan, written: Counter[str], output: Path | None, seconds: float) -> None:
    parts = []
    if frames := written.pop("frame", 0):
        things = " and ".join(options.counted(count, kind) for kind, count in written.items())
        where = plan.jobs[0].output if len(plan.jobs) == 1 else output or "beside the input, as NAME_enhanced"
        pace = f" ({frames} frames, {frames / seconds:.1f} a second)" * (frames > 1)
        parts.append(f"Enhanced {things} in {seconds:.1f} s{pace}: {where}")
    if plan.done:
        parts.append(f"Skipped {len(plan.done)} whose output exists; --overwrite replaces it.")
    if parts and plan.ignored:
        parts.append(f"Ignored {options.counted(plan.ignored, 'file')} of other kinds.")
    if parts and plan.failures:
        parts.append(f"{len(plan.failures)} failed:")
    for part in parts:
        print(part, flush=True)
    for failure in plan.failures:
        print(f"p2uie: {failure}", file=sys.stderr)
