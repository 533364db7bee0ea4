"""Stage III on a user's footage alone, starting from the shipped weights."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from p2uie_edge import Enhancer
from p2uie_edge.atomic import atomic
from p2uie_edge.errors import P2uieError
from p2uie_edge.frames import Packed
from p2uie_export.export import check_output, export
from p2uie_training.adapt.verdict import Verdict, judge
from p2uie_training.config import Config
from p2uie_training.masks.frames import distinct_frames
from p2uie_training.masks.water import open_water
from p2uie_training.run import train

FEWEST = 6  # distinct frames
HELD_OUT = 5  # one frame in this many, taken in runs: neighbours in a video are too alike to test each other
log = logging.getLogger(__name__)


def held_out(count: int) -> set[int]:
    run = max(1, count // (3 * HELD_OUT))
    return {index for index in range(count) if (index // run) % HELD_OUT == HELD_OUT // 2}


def _save(pixels: np.ndarray, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, quality=95, subsampling=0, compress_level=1)


def adapt(
    footage: Sequence[Path], output: Path, config: Config, teacher: str | None, topic: str | None, overwrite: bool
) -> tuple[Verdict, Path]:
    """Writes the bundle, and returns the verdict and the before-and-after sheet."""
    check_output(output, overwrite)
    sheet = output.resolve().with_name(f"{output.resolve().name}-before-after.jpg")
    if sheet.exists() and not overwrite:
        raise P2uieError(f"{sheet}: it exists already; --overwrite replaces it")
    tutor = Enhancer(teacher) if teacher else None
    if tutor:
        mix = config.final.mix
        mix["taught"], mix["real"] = mix.get("taught", 0) + mix.get("real", 0), 0
    frames = [(name, pixels) for name, _, pixels in distinct_frames(footage, config.masks.limit, topic)]
    if len(frames) < FEWEST:
        raise P2uieError(
            f"{footage[0]}: adapting needs at least {FEWEST} lit frames that differ, and found {len(frames)}"
        )
    kept_back = held_out(len(frames))
    log.info("%d frames to learn from, and %d held out", len(frames) - len(kept_back), len(kept_back))
    with tempfile.TemporaryDirectory() as scratch:
        data, tests = Path(scratch, "data"), []
        for index, (name, pixels) in enumerate(frames):
            water = open_water(pixels)
            lesson = tutor.still(Packed(pixels, rgb=True)).pixels if tutor else None
            if index in kept_back:
                tests.append((pixels, water, lesson))
                continue
            _save(pixels, data / "underwater" / f"{name}.jpg")
            _save((water * 255).byte().numpy(), data / "water_masks" / f"{name}.png")
            if lesson is not None:
                _save(lesson, data / "taught" / f"{name}.jpg")
        model = train(config, "final", data, Path(scratch, "run"))
        export(model, output, overwrite=overwrite)
    verdict, picture = judge(tests, Enhancer("lite"), Enhancer(output, "onnx"), config.look)
    with atomic(sheet) as partial:
        _save(picture, partial)
    return verdict, sheet
