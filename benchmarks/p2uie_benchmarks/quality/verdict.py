"""From what each picture gave a tracker along a dive, to advice in plain words."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from p2uie_benchmarks.quality.tracker import ENOUGH, LOST, Tracking

RAW, CLAHE, TRACKING = "raw", "CLAHE", "tracking picture"
PLENTY = 3 * ENOUGH  # matches, past which a tracker gains nothing from more
CLEAR_GAIN = 1.1  # a better picture gives this many times the matches, or is enough in more of the dive
MOST_PLACES = 6  # that a sentence lists


@dataclass(frozen=True)
class Stretch:
    position: float
    label: str  # its time, or its first photo's name
    tracking: dict[str, Tracking]  # by method
    pictures: dict[str, bytes]  # by method: a JPEG of the last view, with its matches


def state(matches: float) -> str:
    return "enough" if round(matches) >= ENOUGH else "weak" if round(matches) >= LOST else "lost"


def listed(items: list[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if items[1:] else items[0]


@dataclass(frozen=True)
class Verdict:
    stretches: list[Stretch]
    models: list[str]  # the methods that are our colour pictures

    def name(self, method: str) -> str:
        """As it stands in a sentence."""
        if method in self.models:
            return "the colour picture" + (f" of {method}" if self.models[1:] else "")
        return {RAW: "the raw picture", TRACKING: "the tracking picture"}.get(method, method)

    @property
    def methods(self) -> list[str]:
        return list(self.stretches[0].tracking)

    def _counts(self, method: str) -> list[float]:
        return [stretch.tracking[method].matches for stretch in self.stretches]

    def matches(self, method: str) -> float:
        return float(np.mean(self._counts(method)))

    def held(self, method: str) -> int:
        """In how many stretches it is enough."""
        return sum(state(count) == "enough" for count in self._counts(method))

    def figures(self, method: str) -> dict[str, float]:
        each = [stretch.tracking[method] for stretch in self.stretches]
        return {
            "enough_percent": 100 * self.held(method) / len(each),
            "tracker_matches": self.matches(method),
            "track_views": float(np.mean([tracking.track_views for tracking in each])),
            "coverage_percent": float(np.mean([tracking.coverage_percent for tracking in each])),
        }

    @property
    def ranking(self) -> list[str]:
        """Best first: by how much of the dive it is enough for, and then by its matches."""
        return sorted(self.methods, key=lambda method: (-self.held(method), -self.matches(method)))

    @property
    def choice(self) -> str | None:
        """What to feed a tracker. None if nothing is enough anywhere."""
        best = self.ranking[0]
        if not self.held(best):
            return None
        return RAW if self._is_level_with(RAW, best) or min(self._counts(RAW)) >= PLENTY else best

    def _is_level_with(self, method: str, best: str) -> bool:
        return self.held(method) == self.held(best) and self.matches(best) < CLEAR_GAIN * self.matches(method)

    def _ratio(self, method: str, other: str) -> str:
        ratio = self.matches(method) / self.matches(other)
        return f"{ratio:.{1 if ratio < 10 else 0}f} times as many as {self.name(other)}"

    def _comparison(self, method: str) -> str:
        others = [other for other in self.methods if other != method]
        some = [self._ratio(method, other) for other in others if self.matches(other) >= 1]
        none = [self.name(other) for other in others if self.matches(other) < 1]
        sentence = f"gives {self.matches(method):.0f} matches on average" + (f": {listed(some)}." if some else ".")
        return sentence + (f" There are none in {listed(none)}." if none else "")

    def _places(self) -> list[str]:
        """Where no picture is enough."""
        places = []
        for enough, run in groupby(self.stretches, _any_is_enough):
            first, *rest = (stretch.label for stretch in run)
            if not enough:
                places.append(f"from {first} to {rest[-1]}" if rest else f"at {first}")
        more = len(places) - MOST_PLACES
        return [*places[:MOST_PLACES], f"in {more} more places"] if more > 1 else places

    def sentences(self) -> list[str]:
        """The first is the headline."""
        best, choice = self.ranking[0], self.choice
        if not choice:
            if all(state(count) == "lost" for method in self.methods for count in self._counts(method)):
                detail = "Each would lose it in every stretch, as in open water or in the dark."
            else:
                detail = f"It needs {ENOUGH} matches. The nearest is {self.name(best)}, which {self._comparison(best)}"
            return ["No picture is enough for a tracker, anywhere in what was sampled.", detail]
        if choice != best:
            why = f"Enhancing gains too little here. The best is {self.name(best)}, which {self._comparison(best)}"
        else:
            why = f"It {self._comparison(best)}"
            if equals := [self.name(other) for other in self.ranking[1:] if self._is_level_with(other, best)]:
                why += f" A tracker would do about as well with {' or '.join(equals)}."
        return [f"Feed a tracker {self.name(choice)}.", why, *self._where_it_is_enough(choice)]

    def _where_it_is_enough(self, choice: str) -> list[str]:
        count, places = len(self.stretches), self._places()
        if all(self.held(method) == count for method in self.methods):
            return ["Every picture is enough, all through the sample."]
        others = [f"{self.held(other)} for {self.name(other)}" for other in self.methods if other != choice]
        stretches = f"{count} stretches" if count > 1 else "one stretch"
        return [
            f"Of {stretches}, {self.name(choice)} is enough in {self.held(choice)}, against {listed(others)}.",
            *([f"No picture is enough {listed(places)}."] if places else []),
        ]

    def as_json(self) -> dict[str, Any]:
        timeline = [
            {
                "position": round(stretch.position, 3),
                "label": stretch.label,
                "matches": {method: tracking.matches for method, tracking in stretch.tracking.items()},
            }
            for stretch in self.stretches
        ]
        return {"choice": self.choice, "ranking": self.ranking, "text": self.sentences(), "timeline": timeline}


def _any_is_enough(stretch: Stretch) -> bool:
    return any(state(tracking.matches) == "enough" for tracking in stretch.tracking.values())
