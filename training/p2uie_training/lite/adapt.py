"""Stage III on a user's footage alone, starting from the shipped weights."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from p2uie_edge import Enhancer
from p2uie_edge.atomic import exclusive, real_path
from p2uie_edge.errors import P2uieError
from p2uie_edge.frames import Packed
from p2uie_export.export import check_output, export
from p2uie_training.config import Config
from p2uie_training.data.footage import distinct_frames
from p2uie_training.data.photos import save_picture
from p2uie_training.lite.verdict import HeldOutFrame, compare, is_sheet
from p2uie_training.open_water import open_water
from p2uie_training.run import train

MIN_FRAMES = 6  # distinct frames
HELD_OUT_EVERY = 5  # one frame in this many is held out, in blocks, since neighbouring frames are too alike
log = logging.getLogger(__name__)


def held_out(count: int) -> set[int]:
    run = max(1, count // (3 * HELD_OUT_EVERY))
    return {index for index in range(count) if (index // run) % HELD_OUT_EVERY == HELD_OUT_EVERY // 2}


def _write_data(frames: list[tuple[str, np.ndarray]], data: Path, teacher: Enhancer | None) -> list[HeldOutFrame]:
    """Makes a data folder for `train`, and returns the frames that are held out of it."""
    tests, test_indices = [], held_out(len(frames))
    log.info("%d frames to learn from, and %d held out", len(frames) - len(test_indices), len(test_indices))
    for index, (name, pixels) in enumerate(frames):
        water = open_water(pixels)
        teacher_output = teacher.still(Packed(pixels, rgb=True)).pixels if teacher else None
        if index in test_indices:
            tests.append(HeldOutFrame(pixels, water, teacher_output))
            continue
        save_picture(pixels, data / "underwater" / f"{name}.jpg")
        save_picture((water * 255).byte().numpy(), data / "water_masks" / f"{name}.png")
        if teacher_output is not None:
            save_picture(teacher_output, data / "taught" / f"{name}.jpg")
    return tests


def adapt(
    footage: Sequence[Path], output: Path, config: Config, teacher_model: str | None, topic: str | None, overwrite: bool
) -> list[str]:
    """Writes the bundle and a before-and-after sheet, and returns the lines of a report."""
    teacher = Enhancer(teacher_model) if teacher_model else None
    if teacher:
        mix = config.final.mix
        mix["taught"] = mix.get("taught", 0) + mix.pop("real", 0)
    sheet = real_path(output).with_name(f"{real_path(output).name}-before-after.jpg")
    with exclusive(sheet):  # `export` claims the bundle's own name
        check_output(output, overwrite)
        if sheet.exists() and not (is_sheet(sheet) and overwrite):
            raise P2uieError(f"{sheet}: it exists already, and --overwrite replaces only a sheet that adapt wrote")
        if teacher_model and real_path(Path(teacher_model).expanduser()) == real_path(output):
            raise P2uieError(f"{output}: it is the teacher, so it is never replaced")
        frames = list(distinct_frames(footage, config.masks.limit, topic))
        if len(frames) < MIN_FRAMES:
            raise P2uieError(f"{footage[0]}: adapt needs at least {MIN_FRAMES} distinct lit frames, not {len(frames)}")
        with tempfile.TemporaryDirectory() as scratch:
            tests = _write_data(frames, Path(scratch, "data"), teacher)
            export(train(config, "final", Path(scratch, "data"), Path(scratch, "run")), output, overwrite=overwrite)
        verdict = compare(tests, Enhancer("lite"), Enhancer(output, "onnx"), config.look)
        save_picture(verdict.sheet, sheet)
    report = [*verdict.table, f"Raw, shipped and adapted, side by side: {sheet}"]
    if worse := "; ".join(verdict.regressions):
        return [*report, f"The adapted model is WORSE than the shipped one: {worse}. It is in {output}"]
    return [*report, f"The adapted model is closer to its target, and no worse otherwise. Use it with --model {output}"]
