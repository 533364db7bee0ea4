"""p2uie enhance"""

from __future__ import annotations

import os
import re
import sys
import time
from collections import Counter
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

import p2uie_edge
from p2uie_edge.cli import options
from p2uie_edge.controls import PURPOSES
from p2uie_edge.errors import P2uieError
from p2uie_edge.io.addresses import redact_url
from p2uie_edge.io.files import is_live
from p2uie_edge.pipelines.plan import Plan, make_plan
from p2uie_edge.pipelines.survey import BALANCE, Balancer, Settings

if TYPE_CHECKING:
    from p2uie_edge.pipelines.batch import Batch


def main(
    inputs: Annotated[
        list[str], Argument(metavar="INPUT...", help="Photos, videos, bags, folders, or one live source.")
    ],
    outputs: Annotated[
        list[str] | None,
        Option(
            "--output",
            "-o",
            help="A file or a folder. Default: NAME_enhanced, beside the input. For a live source: a file, "
            "rtp://HOST:PORT or an RTSP server's address, and it can be repeated.",
        ),
    ] = None,
    model: options.Model = "lite",
    backend: options.Backend = "auto",
    strength: options.Strength = 1.0,
    render: Annotated[str, Option(help="guided, or direct for a diffusion model's own pixels.")] = "guided",
    purpose: Annotated[str, Option(help="viewing, or tracking for the grey picture made for SLAM.")] = "viewing",
    brightness: options.Brightness = 1.0,
    saturation: options.Saturation = 1.0,
    denoise: options.Denoise = 1.0,
    desnow: options.Desnow = False,
    bits: Annotated[
        int | None, Option(min=8, max=16, help="How many bits of 16 the camera uses. Default: found from the frames.")
    ] = None,
    compare: Annotated[bool, Option("--compare", help="Write before beside after.")] = False,
    overwrite: options.Overwrite = False,
    consistent: Annotated[
        bool, Option("--consistent", help=f"One colour balance for all, saved as {BALANCE} in the output folder.")
    ] = False,
    balance: Annotated[Path | None, Option(help="Use the balance that --consistent saved on another day.")] = None,
    every: Annotated[int | None, Option(min=1, help="Run the model on every Nth frame of a video.")] = None,
    size: options.Size = None,
    threads: options.Threads = None,
    topic: Annotated[list[str] | None, Option(help="A bag's image topic. Repeat it for several.")] = None,
    stereo: Annotated[bool, Option("--stereo", help="The two topics are a left and a right eye.")] = False,
    only_enhanced: Annotated[bool, Option("--only-enhanced", help="Write only a bag's new topics.")] = False,
    raw: Annotated[
        str | None, Option(metavar="FILE", help="Record a live camera's own packets too, untouched.")
    ] = None,
    bitrate: Annotated[str | None, Option(help="Of live outputs, such as 4M or 800k. Default for a relay: 6M.")] = None,
    duration: Annotated[float | None, Option(min=0, help="Seconds to run a live source for.")] = None,
) -> None:
    """Enhance photos, folders, videos, bags and live streams (rtsp://..., rtp://HOST:PORT, /dev/videoN)."""
    started = time.perf_counter()

    def make_enhancer(**live: Any) -> p2uie_edge.Enhancer:
        working = options.parse_size(size)
        return p2uie_edge.Enhancer(
            model, backend, strength, render, purpose=purpose, brightness=brightness, saturation=saturation,
            denoise=denoise, desnow=desnow, bits=bits, size=working, every=every, threads=threads, **live,
        )  # fmt: skip

    if purpose not in PURPOSES:
        raise P2uieError(f"--purpose is viewing or tracking, not {purpose!r}")
    outputs = outputs or []
    check_addresses(inputs, outputs)
    if any(map(is_live, inputs)):
        from p2uie_edge.cli.live import run_live

        if len(inputs) > 1:
            raise P2uieError("a live source must be the only input: run one command for each camera")
        if not (outputs or raw):
            raise P2uieError("a live source needs an output: -o FILE to record, or -o rtp://HOST:PORT to send it on")
        if consistent or balance:
            raise P2uieError("--consistent and --balance are for photos and video files, not for a live source")
        make_live = partial(make_enhancer, background=render == "guided", build=False)
        return run_live(inputs[0], outputs, raw, make_live, compare, bitrate, duration, overwrite)
    if raw or bitrate or duration is not None:
        raise P2uieError("--raw, --bitrate and --duration are for live sources")
    if len(outputs) > 1:
        raise P2uieError(f"-o is given {len(outputs)} times ({', '.join(outputs)}), but only a live source has several")
    output = outputs[0] if outputs else None
    if (consistent or balance) and render == "direct":
        raise P2uieError("one balance for all photos needs --render guided")
    if (consistent or balance) and (purpose == "tracking" or desnow):
        raise P2uieError("--consistent and --balance go with neither --purpose tracking nor --desnow")
    ending = "_tracking" if purpose == "tracking" else "_enhanced"
    sources, target = [Path(name) for name in inputs], Path(output) if output else None
    into_folder = bool(output and output.endswith(("/", "/.", os.sep)))
    plan = make_plan(sources, target, overwrite, into_folder, also_read=[balance] if balance else [], ending=ending)

    @cache
    def batch() -> Batch:  # the model is loaded only if there is work for it
        from p2uie_edge.pipelines.batch import Batch
        from p2uie_edge.threads import cores

        return Batch(plan, make_enhancer, threads or cores(), compare, topic or (), stereo, only_enhanced, bits)

    written: Counter[str] = Counter()
    try:
        settings = Settings(model, strength, bits, compare, brightness, saturation)
        Balancer(plan, batch, settings, consistent, balance, overwrite, _warn).settle()
        if plan.jobs:
            _run(batch(), plan, written)
    except P2uieError:
        plan.done.clear()  # "Skipped" would suggest that those outputs are what this command makes
        raise
    finally:
        _summarise(plan, written, target or f"beside the input, as NAME{ending}", time.perf_counter() - started)
    if plan.failures:
        raise Exit(1)


def _warn(message: str) -> None:
    print(f"p2uie: {message}", file=sys.stderr)


def _is_address(name: str) -> bool:
    return is_live(name) or (bool(re.match(r"\W*[\w+.-]+:(//|.*@)", name)) and not os.path.lexists(name))


def check_addresses(inputs: list[str], outputs: list[str]) -> None:
    """Keeps an address from being taken for a file's name, which would put its password on the disk."""
    for name in inputs:
        if _is_address(name) and not is_live(name):
            raise P2uieError(
                f"{redact_url(name)}: not a file, and a live source starts with rtsp://, rtsps://, rtp://, udp://, "
                "udp265:// or /dev/video"
            )
    for output in filter(_is_address, outputs):
        if not is_live(output):
            raise P2uieError(f"{redact_url(output)}: an output is a file, a folder, rtp://HOST:PORT or rtsp://...")
        if not any(map(is_live, inputs)):
            raise P2uieError(f"{redact_url(output)}: only a live source can be sent to an address")


def _run(batch: Batch, plan: Plan, written: Counter[str]) -> None:
    notes: Counter[str] = Counter()
    with options.progress_bars() as bar:
        for job, outcome in batch.run(bar):
            if isinstance(outcome, str):
                plan.failures.append(outcome)
                continue
            written.update({job.kind: 1, "frame": outcome.frames})
            for note in outcome.notes:
                if job.kind == "photo":  # a folder of thousands from one camera would say the same of each
                    notes[note] += 1
                if job.kind != "photo" or notes[note] == 1:
                    print(f"{job.source}: {note}", file=sys.stdout if job.kind == "bag" else sys.stderr)
            if outcome.damage:
                kept = f"{options.counted(outcome.frames, 'readable frame')} written to {job.output}"
                plan.failures.append(f"{job.source}: {outcome.damage}; {kept}")
    for note, count in notes.items():
        if count > 1:
            print(f"{options.counted(count - 1, 'more photo')}: {note}", file=sys.stderr)


def _summarise(plan: Plan, written: Counter[str], output: Path | str, seconds: float) -> None:
    parts = []
    if frames := written.pop("frame", 0):
        things = " and ".join(options.counted(count, kind) for kind, count in written.items())
        where = plan.jobs[0].output if len(plan.jobs) == 1 else output
        pace = f" ({frames} frames, {frames / seconds:.1f} a second)" if frames > 1 else ""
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
        _warn(failure)
