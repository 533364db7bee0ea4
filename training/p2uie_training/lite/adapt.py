"""Stage III on a user's footage alone, starting from the shipped weights."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

from p2uie_edge import Enhancer
from p2uie_edge.atomic import exclusive, real_path
from p2uie_edge.errors import P2uieError
from p2uie_edge.frames import Packed
from p2uie_export.export import check_output, export
from p2uie_training.config import Config
from p2uie_training.data.footage import distinct_frames
from p2uie_training.data.photos import save_picture
from p2uie_training.lite.rig import evenly_lit, lamp_pattern
from p2uie_training.lite.style import TargetStyle
from p2uie_training.lite.verdict import HeldOutFrame, compare, is_sheet
from p2uie_training.open_water import open_water
from p2uie_training.run import train

MIN_FRAMES = 6  # distinct frames
HELD_OUT_EVERY = 5  # one frame in this many is held out, in blocks, since neighbouring frames are too alike
log = logging.getLogger(__name__)


def held_out(count: int) -> set[int]:
    run = max(1, count // (3 * HELD_OUT_EVERY))
    return {index for index in range(count) if (index // run) % HELD_OUT_EVERY == HELD_OUT_EVERY // 2}


def _write_data(
    frames: list[tuple[str, np.ndarray]], data: Path, teacher: Enhancer | None, style: TargetStyle
) -> list[HeldOutFrame]:
    """Makes a data folder for `train`, and returns the frames that are held out of it."""
    test_indices = held_out(len(frames))
    log.info("%d frames to learn from, and %d held out", len(frames) - len(test_indices), len(test_indices))
    lessons, water_shares = [frame for index, frame in enumerate(frames) if index not in test_indices], []
    for name, pixels in lessons:
        water = open_water(pixels)
        water_shares.append(float(water.mean()))
        save_picture(pixels, data / "underwater" / f"{name}.jpg")
        save_picture((water * 255).byte().numpy(), data / "water_masks" / f"{name}.png")
    if teacher:
        for name, pixels in lessons:
            save_picture(teacher.still(Packed(pixels, rgb=True)).pixels, data / "taught" / f"{name}.jpg")
    elif (pattern := lamp_pattern([pixels for _, pixels in lessons], fmean(water_shares))) is not None:
        log.info("the light moves with the camera, so the model is taught to even it out")
        for name, pixels in lessons:
            save_picture(evenly_lit(pixels, pattern, style), data / "taught" / f"{name}.jpg")
    return [HeldOutFrame(frames[index][1], open_water(frames[index][1]).numpy()) for index in sorted(test_indices)]


def adapt(
    footage: Sequence[Path], output: Path, config: Config, teacher_model: str | None, topic: str | None, overwrite: bool
) -> list[str]:
    """Writes the bundle and a before-and-after sheet, and returns the lines of a report."""
    teacher = Enhancer(teacher_model) if teacher_model else None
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
            data, mix = Path(scratch, "data"), config.final.mix
            tests = _write_data(frames, data, teacher, config.look)
            if (data / "taught").exists():
                mix["taught"] = mix.get("taught", 0) + mix.pop("real", 0)
            export(train(config, "final", data, Path(scratch, "run")), output, overwrite=overwrite)
        verdict = compare(tests, Enhancer("lite"), Enhancer(output, "onnx"))
        save_picture(verdict.sheet, sheet)
    report = [*verdict.table, f"Raw, shipped and adapted, side by side: {sheet}"]
    if worse := "; ".join(verdict.regressions):
        return [*report, f"The adapted model is WORSE than the shipped one: {worse}. It is in {output}"]
    if better := "; ".join(verdict.gains):
        return [*report, f"The adapted model is better: {better}. Use it with --model {output}"]
    return [*report, f"The adapted model is no better than the shipped one, so keep that. It is in {output}"]
