"""The one training loop. Every step is a pure function of its number, so a resumed run is exact."""

from __future__ import annotations

import ctypes
import json
import logging
import math
import pkgutil
import platform
import time
from contextlib import nullcontext
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import cv2
import torch
from accelerate import Accelerator
from accelerate.utils import InitProcessGroupKwargs, send_to_device
from torch.utils.data import DataLoader, Dataset
from torch.utils.tensorboard import SummaryWriter

from p2uie_edge.atomic import atomic
from p2uie_edge.errors import P2uieError
from p2uie_edge.models.estimators import ESTIMATORS
from p2uie_edge.threads import cores
from p2uie_training.config import ALL_STAGES, DISTIL, STAGES, Config, Stage
from p2uie_training.data.batch import TrainingBatch
from p2uie_training.data.photos import save_picture
from p2uie_training.examples import Data, ExampleMixer
from p2uie_training.state import load_state, save_state

PROGRESS = "progress.json"
log = logging.getLogger(__name__)


class SeededBatches(Dataset[TrainingBatch | str]):
    """Batch number `index`, or what is wrong with a file: a worker's exception would arrive as a traceback."""

    def __init__(self, mixer: ExampleMixer, seed: int) -> None:
        self.mixer, self.seed = mixer, seed

    def __getitem__(self, index: int) -> TrainingBatch | str:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed((self.seed * 100_000_007 + index) % 2**32)
            try:
                return self.mixer.draw()
            except P2uieError as error:
                return str(error)


def learning_rate(stage: Stage, step: int) -> float:
    decay = 0.5 + 0.5 * math.cos(math.pi * step / stage.steps)
    warmup = min(1.0, (step + 1) / stage.warmup)
    return stage.learning_rate * warmup * (stage.final_rate + (1 - stage.final_rate) * decay)


def make_learner(config: Config, stage: Stage, start: Path | None) -> Any:
    torch.manual_seed(config.seed)
    return pkgutil.resolve_name(f"{__package__}.{config.learner.module_class}")(config, stage, start)


def make_accelerator(config: Config) -> Accelerator:
    cv2.setNumThreads(0)
    torch.set_flush_denormal(True)
    precision = "no" if config.precision == "fp32" else config.precision
    timeout = InitProcessGroupKwargs(timeout=timedelta(hours=6))  # the others wait while one makes masks
    timeout.backend = None
    accelerator = Accelerator(mixed_precision=precision, cpu=not torch.cuda.is_available(), kwargs_handlers=[timeout])
    if ESTIMATORS[config.network].fast:  # a small network gains nothing from more threads
        torch.set_num_threads(max(1, min(4, cores() // accelerator.num_processes - config.workers)))
    if accelerator.device.type == "cpu" and platform.libc_ver()[0] == "glibc":
        # Freed tensors stay in the process. Getting their pages back from the system took a third of each step.
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, 1 << 30)
        ctypes.CDLL(None).mallopt(mmap_max, 0)
    return accelerator


class Trainer:
    """One stage, in `folder`: its `model`, its `samples`, its `curves`, and its state while it runs."""

    def __init__(
        self, config: Config, name: str, data: Data, folder: Path, start: Path | None, accelerator: Accelerator
    ):
        self.config, self.name, self.stage, self.folder = config, name, config.stage(name), folder
        self.accelerator, self.state = accelerator, folder / "state.safetensors"
        seed = config.seed * len(STAGES) + ALL_STAGES.index(name)
        cropping = replace(config, size=config.autoencoder.size) if name == DISTIL else config
        self.batches = SeededBatches(ExampleMixer(cropping, data, self.stage.mix, False, start), seed)
        held_out = SeededBatches(ExampleMixer(cropping, data, self.stage.mix, True, start), 0)
        self.held_out = [self._to_device(held_out[index]) for index in range(config.check_batches)]
        self.learner = self._make_learner(start).to(accelerator.device)
        optimiser = torch.optim.AdamW(self.learner.parameter_groups(), weight_decay=self.stage.weight_decay, fused=True)
        self.step = load_state(self.state, self.learner, optimiser, accelerator.scaler) if self.state.exists() else 0
        self.parallel, self.optimiser = accelerator.prepare(self.learner, optimiser)
        self._forward = torch.compile(self.parallel) if config.compile else self.parallel

    def _make_learner(self, start: Path | None) -> Any:
        if self.name == DISTIL:
            from p2uie_training.paper.distil import AutoencoderLearner, teacher_latents

            def batch(index: int) -> TrainingBatch:
                return self._to_device(self.batches[index])

            (self.folder / "curves").mkdir(parents=True, exist_ok=True)  # which marks the folder as a run's
            taught = teacher_latents(self.config, batch, self.folder, self.accelerator)
            torch.manual_seed(self.config.seed)
            return AutoencoderLearner(self.config, taught)
        distilled = str(self.folder.with_name(DISTIL) / "model")
        return make_learner(
            replace(self.config, vae=distilled) if self.config.distil.steps else self.config, self.stage, start
        )

    def _to_device(self, batch: TrainingBatch | str) -> TrainingBatch:
        if isinstance(batch, str):
            raise P2uieError(batch)
        return send_to_device(batch, self.accelerator.device)

    def run(self) -> None:
        stage, main, processes = self.stage, self.accelerator.is_main_process, self.accelerator.num_processes
        per_step = stage.accumulate * processes
        indices = range(self.step * per_step + self.accelerator.process_index, stage.steps * per_step, processes)
        batches = iter(DataLoader(self.batches, None, sampler=indices, num_workers=self.config.workers))
        with SummaryWriter(str(self.folder / "curves"), purge_step=self.step + 1) if main else nullcontext() as curves:
            if main and self.step:
                log.info("%s: resuming at step %d", self.name, self.step)
            elif main:
                log.info("%s: held-out loss %.4f at first", self.name, self._validate(curves))
            last_check_time, last_check_step, self._data_seconds = time.perf_counter(), self.step, 0.0
            while self.step < stage.steps:
                loss = self._train_step(batches)
                self.step += 1
                if curves:
                    curves.add_scalar("loss/training", loss, self.step)
                if main and (self.step % self.config.check_every == 0 or self.step == stage.steps):
                    seconds = time.perf_counter() - last_check_time
                    speed = (self.step - last_check_step) * per_step * sum(stage.mix.values()) / seconds
                    held_out = self._validate(curves)
                    self._save(held_out)
                    log.info(
                        "%s: step %d of %d, held-out loss %.4f, %.1f images a second, %.0f%% of the time on data",
                        self.name, self.step, stage.steps, held_out, speed, 100 * self._data_seconds / seconds,
                    )  # fmt: skip
                    last_check_time, last_check_step, self._data_seconds = time.perf_counter(), self.step, 0.0

    def _train_step(self, batches: Any) -> float:
        accelerator, parts = self.accelerator, self.stage.accumulate
        self.parallel.train()
        for group in self.optimiser.param_groups:
            group["lr"] = group["rate"] * learning_rate(self.stage, self.step)
        total = torch.zeros((), device=accelerator.device)
        for part in range(parts):
            wait_start = time.perf_counter()
            batch = self._to_device(next(batches))
            self._data_seconds += time.perf_counter() - wait_start
            with nullcontext() if part == parts - 1 else accelerator.no_sync(self.parallel):
                loss, _ = self._forward(batch)
                accelerator.backward(loss / parts)
            total += loss.detach() / parts
        norm = accelerator.clip_grad_norm_(self.learner.parameters(), 1.0)
        # Under FP16 an infinite gradient is routine: the scaler skips that step.
        self._require_finite(float(accelerator.reduce(total, "mean")) + (0 if accelerator.scaler else float(norm)))
        self.optimiser.step()
        self.optimiser.zero_grad()
        return float(total)

    def _require_finite(self, loss: float) -> None:
        if not math.isfinite(loss):
            kept = f"the last good checkpoint is in {self.folder}" if self.state.exists() else "nothing was saved yet"
            raise P2uieError(f"{self.name}: the loss is not finite at step {self.step + 1}; {kept}")

    @torch.no_grad()
    def _validate(self, curves: Any) -> float:
        self.learner.eval()
        losses, outputs = zip(*map(self.learner, self.held_out), strict=True)
        loss = sum(map(float, losses)) / len(losses)
        self._require_finite(loss)
        shown = [batch.views[-1] for batch in self.held_out], outputs, [batch.target[-1] for batch in self.held_out]
        rows = [torch.cat(list(torch.cat(row)[:24].float()), dim=2) for row in shown]
        sheet = (torch.cat(rows, dim=1).clamp(0, 1) * 255).byte().cpu()  # input, output, target
        curves.add_scalar("loss/held out", loss, self.step)
        curves.add_image("input, output, target", sheet, self.step)
        save_picture(sheet.permute(1, 2, 0).numpy(), self.folder / "samples" / f"{self.step:06}.jpg")
        return loss

    def _save(self, held_out: float) -> None:
        if self.step < self.stage.steps:
            save_state(self.state, self.step, self.learner, self.optimiser, self.accelerator.scaler)
        with atomic(self.folder / "model") as folder:
            folder.mkdir()
            self.learner.save(folder)
            (folder / "config.yaml").write_text(self.config.as_yaml())
            progress = {"stage": self.name, "step": self.step, "held_out_loss": held_out}
            (folder / PROGRESS).write_text(json.dumps(progress))
        if self.step == self.stage.steps:
            self.state.unlink(missing_ok=True)
