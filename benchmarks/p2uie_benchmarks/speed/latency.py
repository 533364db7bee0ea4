"""Delay from a camera to a viewer, through processes that take turns at being fed."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from p2uie_benchmarks import machine
from p2uie_benchmarks.speed.timing import CAMERA_HZ, TURNS, camera_clock
from p2uie_edge import P2uieError

WARM_UP = 6  # seconds before the first turn, for the model to load and ROS to connect
LEAD_IN = 1  # seconds before each later turn, for the process to notice that its camera is back
LEAD_OUT = CAMERA_HZ // 2  # frames after a turn, which push its last ones out of the codecs
Send = Callable[[int], None]  # sends the frame that has this number


@contextmanager
def child_process(*command: str) -> Iterator[int]:
    """What it says is shown only after a failure, since between its turns it complains that the camera has gone."""
    with (
        tempfile.TemporaryFile("w+", errors="replace") as said,
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=said) as child,
    ):
        try:
            yield child.pid
        except P2uieError:
            said.seek(0)
            sys.stderr.write(said.read())
            raise
        finally:
            child.kill()


@dataclass
class Link:
    """A running process between a camera and a viewer, and what has been measured through it."""

    pid: int
    camera: Callable[[], AbstractContextManager[Send]]  # it is switched on for each turn
    arrived: dict[int, float]  # when the viewer had each frame, by its number
    _sent: dict[int, float] = field(default_factory=dict)  # the same for the camera, of the frames that count
    _next: int = 0
    _cpu_seconds: float = 0
    _megabytes: list[float] = field(default_factory=list)  # at the start and end of each turn

    def take_turn(self, count: int) -> None:
        first = self._next + CAMERA_HZ * (LEAD_IN if self._next else WARM_UP)
        numbers, cpu = range(self._next, first + count + LEAD_OUT), []
        with self.camera() as send:
            for index, now in camera_clock(len(numbers)):
                send(number := numbers[index])
                if first <= number < first + count:
                    self._sent[number] = now
                if number in (first, first + count):
                    cpu.append(machine.cpu_seconds(self.pid))
                    self._megabytes.append(machine.megabytes(self.pid, "VmRSS"))
        self._next, self._cpu_seconds = numbers.stop, self._cpu_seconds + cpu[1] - cpu[0]

    def results(self) -> tuple[list[float], dict[str, Any]]:
        """Each frame's delay, and a row's other columns."""
        delays = [self.arrived[number] - sent for number, sent in self._sent.items() if number in self.arrived]
        if len(delays) < 2:
            raise P2uieError("no frame came back")
        early, late = (round(1e3 * float(np.median(half)), 2) for half in np.array_split(delays, 2))
        return delays, {
            "hz": round(CAMERA_HZ * len(delays) / len(self._sent), 2),
            "lost": len(self._sent) - len(delays),
            "cpu_ms": round(1e3 * self._cpu_seconds / len(self._sent), 2),
            "host_mb": machine.megabytes(self.pid),
            "first_host_mb": self._megabytes[0],
            "last_host_mb": self._megabytes[-1],
            "first_half_p50_ms": early,
            "second_half_p50_ms": late,
        }


def feed_in_turns(links: list[Link], seconds: float) -> None:
    """Feeds each link at 30 Hz for `seconds` in all, while the others idle. One alone is fed without a break."""
    turns = TURNS if len(links) > 1 else 1
    for _ in range(turns):
        for link in links:
            link.take_turn(max(2, round(seconds * CAMERA_HZ / turns)))
