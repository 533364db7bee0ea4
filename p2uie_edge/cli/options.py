"""Options and output that several commands share."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Option

from p2uie_edge.atomic import real_path
from p2uie_edge.errors import P2uieError
from p2uie_edge.pipelines.outcome import Progress

Model = Annotated[str, Option(help="lite, mini, paper, or the folder of a bundle or checkpoint.")]
Backend = Annotated[str, Option(help="auto, onnx, tensorrt or torch.")]
Strength = Annotated[float, Option(help="From 0, which changes nothing, to 1.")]
Brightness = Annotated[float, Option(help="A factor on the colour picture, from 0.25 to 4.")]
Saturation = Annotated[float, Option(help="A factor on its colours, from 0, which is grey, to 2.")]
Denoise = Annotated[float, Option(help="How much of a noisy video's noise to remove, from 0, which is off, to 1.")]
Desnow = Annotated[bool, Option("--desnow", help="Remove marine snow from video, and with it small bright animals.")]
Size = Annotated[str | None, Option(metavar="WxH", help="A diffusion model's working size.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace outputs that exist. Inputs are never replaced.")]
Topic = Annotated[str | None, Option(help="The image topic, for bags that have several.")]
Threads = Annotated[int | None, Option(min=1, help="The most cores to enhance on.")]


def parse_size(text: str | None) -> tuple[int, int] | None:
    if not text:
        return None
    match = re.fullmatch(r"\s*(\d+)\s*[xX×]\s*(\d+)\s*", text)
    if not match:
        raise P2uieError(f"a size is written like 512x288, not {text!r}")
    return int(match[1]), int(match[2])


def check_new(path: Path, ending: str, overwrite: bool) -> None:
    """Checks the name of a report. Requiring its ending keeps a mistyped name from replacing footage."""
    real = real_path(path)
    if path.suffix.lower() != ending or real.is_dir():
        raise P2uieError(f"{path}: this is written as a {ending} file")
    if real.exists() and real.stat().st_size and not overwrite:
        raise P2uieError(f"{path}: it exists already; --overwrite replaces it")


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


@contextmanager
def progress_bars() -> Iterator[Callable[[str], Progress]]:
    """Yields a function that starts a bar with a title, in place of the last. Only a terminal shows them."""
    if not sys.stderr.isatty():
        yield lambda title: lambda done, total: None
        return
    from rich import progress
    from rich.console import Console

    title_column = progress.TextColumn("{task.description}", markup=False)
    columns = title_column, progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bars:

        def start(title: str) -> Progress:
            for old in bars.task_ids:
                bars.remove_task(old)
            task = bars.add_task(title, total=None)
            return lambda done, total: bars.update(task, completed=done, total=total)

        yield start
