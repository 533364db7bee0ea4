"""Which frames of a recording are looked at."""

from __future__ import annotations

from dataclasses import dataclass

from p2uie_benchmarks.quality.recording import Photos, Recording, clock_time

VIEWS = 5  # of each stretch, which are matched with one another
VIEW_INTERVAL = 0.25  # seconds between them: about as far as a tracker's key frames are apart
LEAD_IN = 0.5  # seconds before the first view, in which the history fills
STRETCHES, FEWEST_STRETCHES, MOST_STRETCHES = 32, 8, 200  # by default; of the largest frames; and with --frames
DECODED_PIXELS = 1600 * 1920 * 1080  # by default, which keeps a recording under a minute on two cores


@dataclass(frozen=True)
class Plan:
    starts: list[float]
    length: int  # frames in each stretch
    step: int  # frames between its views
    slack: float  # seconds by which a stretch may begin early, and still be within its share of the recording

    def views(self, count: int) -> list[int]:
        """Which of a stretch's `count` frames are its views: the last ones."""
        return list(range(count - 1, -1, -min(self.step, count - 1)))[:VIEWS][::-1]


def plan_for(recording: Recording, frames: int | None) -> Plan:
    """The recording is cut into equal shares, with a stretch in the middle of each. They hold at most `frames`."""
    step, available = max(1, round(recording.rate * VIEW_INTERVAL)), round(recording.duration * recording.rate)
    length = int(recording.rate * LEAD_IN) + (VIEWS - 1) * step + 1
    length = max(2, min(length, available, frames or length))
    if frames:
        count = min(frames // length, MOST_STRETCHES)
    else:
        affordable = DECODED_PIXELS // (length * recording.size[0] * recording.size[1])
        count = min(max(affordable, FEWEST_STRETCHES), STRETCHES)
    count = max(1, min(count, available // length))
    share = recording.duration / count
    slack = max(0.0, (share - length / recording.rate) / 2)
    return Plan([index * share + slack for index in range(count)], length, step, slack)


def describe(recording: Recording, positions: list[float], frames: int) -> str:
    """What was sampled, given where each stretch began."""
    first, last = recording.label(positions[0]), recording.label(positions[-1])
    where = f"{len(positions)} stretches, from {first} to {last}" if positions[1:] else f"one stretch, at {first}"
    if isinstance(recording, Photos):
        return f"Tracking was tried on {frames:,} of {recording.duration:,} photos, in {where}."
    return (
        f"Sampled {frames:,} frames in {where}: {frames / recording.rate:.1f} seconds "
        f"of a recording that lasts {clock_time(round(recording.duration))}."
    )
