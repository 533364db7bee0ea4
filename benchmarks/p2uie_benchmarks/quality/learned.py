"""The learned metrics of the paper's Table 2, through pyiqa, and their average rank."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from p2uie_benchmarks.quality.measures import MEASURES, Measure
from p2uie_edge.errors import reason

TABLE_2 = ("musiq", "paq2piq", "uranker")


class LearnedMetrics:
    def __init__(self, names: Sequence[str]) -> None:
        self.metrics: dict[str, Any] = {}
        self.missing: dict[str, str] = {}
        for name in names:
            try:
                import pyiqa

                self.metrics[name] = pyiqa.create_metric(name)
            except ModuleNotFoundError as error:
                self.missing[name] = f"{error.name} is not installed: pip install '.[iqa]'"
            except Exception as error:  # most often, its weights could not be downloaded
                self.missing[name] = reason(error)

    def measures(self) -> dict[str, Measure]:
        meaning = "A measure of picture quality from pyiqa."
        return {
            name: MEASURES.get(name, Measure(name, meaning, metric.lower_better))
            for name, metric in self.metrics.items()
        }

    def __call__(self, picture: np.ndarray) -> dict[str, float]:
        if not self.metrics:
            return {}
        import torch

        image = torch.from_numpy(cv2.dnn.blobFromImage(picture, 1 / 255, swapRB=True))
        return {name: float(metric(image)) for name, metric in self.metrics.items()}


def average_rank(columns: list[dict[str, float]]) -> dict[str, float]:
    """Equation 18. Each column scores every method on one metric and data set, higher being better; ties share."""

    def rank(column: dict[str, float], method: str) -> float:
        scores = np.array(list(column.values()))
        return float((scores > column[method]).sum() + ((scores == column[method]).sum() + 1) / 2)

    methods = columns[0] if columns else ()
    return {method: float(np.mean([rank(column, method) for column in columns])) for method in methods}
