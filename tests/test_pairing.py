from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pytest

from p2uie_edge.pairing import Pairer


@dataclass(frozen=True)
class Shot:
    eye: int
    taken: float
    stamp: float
    arrival: float


def camera(eye, hz=30, start=0.0, seconds=4, clock=100.0, lag=0.0):
    times = np.arange(start, seconds, 1 / hz)
    return [Shot(eye, t, 0.0 if clock is None else t + clock, t + lag) for t in times]


def run(shots, tolerance=0.01):
    """The pairer, what it gave before the end, and how long each frame waited."""
    pairer, pairs, waits = Pairer(tolerance), [], {}
    shots = sorted(shots, key=lambda shot: shot.arrival)
    for shot in shots:
        for pair in pairer.push(shot.eye, shot.stamp, shot, shot.arrival):
            pairs.append(pair)
            waits |= {frame: shot.arrival - frame.arrival for frame in (pair.left, pair.right) if frame}
    everything = pairs + pairer.flush()
    assert [pair.left for pair in everything if pair.left] == [shot for shot in shots if shot.eye == 0]
    assert [pair.right for pair in everything if pair.right] == [shot for shot in shots if shot.eye == 1]
    return pairer, pairs, waits


def whole(pairs):
    return [pair for pair in pairs if pair.left and pair.right]


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(("hz", "offset"), [(30, 0.004), (30, 0), (120, 0)])
def test_a_synchronised_rig_drops_only_in_pairs_whatever_is_lost_or_late(seed, hz, offset):
    rng = np.random.default_rng(seed)
    kept, lag = rng.random((2, 60)) > 0.15, rng.uniform(-0.2, 0.2)
    kept[:, :4] |= hz > 100  # until the rate is known, a neighbour within the tolerance passes for a partner
    eyes = camera(0, hz), camera(1, hz, offset, lag=lag)
    pairer, pairs, waits = run([eyes[eye][i] for eye in (0, 1) for i in range(60) if kept[eye, i]])
    sent = [(pair.left, pair.right) for pair in pairs if not pair.orphan]
    assert sent == [(eyes[0][i], eyes[1][i]) for i in range(60) if kept[:, i].all()]
    assert all(min(waits[left], waits[right]) == 0 for left, right in sent)
    assert pairer.synchronised
    assert pairer.offset == pytest.approx(offset)


@pytest.mark.parametrize(("start", "offset"), [(0.015, 0.015), (0.02, 0.02 - 1 / 30), (1 / 60, 1 / 60)])
def test_free_running_cameras_pair_with_the_nearest_frame(start, offset):
    pairer, pairs, waits = run(camera(0) + camera(1, start=start))
    assert len(whole(pairs)) >= 118
    assert all(abs(pair.right.taken - pair.left.taken) == pytest.approx(abs(offset)) for pair in whole(pairs))
    assert abs(pairer.offset) == pytest.approx(abs(offset))
    assert not pairer.synchronised
    assert max(wait for shot, wait in waits.items() if shot.taken > 0.2) < 0.02


@pytest.mark.parametrize("hz", [29.5, 25, 20, 10, 1])
def test_drifting_and_slower_cameras_lose_next_to_nothing(hz):
    left, right = camera(0, seconds=12), camera(1, hz, 0.013, 11.9)
    _, pairs, waits = run(left + right)
    assert len(whole(pairs)) >= len(right) - 3  # its rate takes three frames to learn
    for pair in whole(pairs):
        assert abs(pair.left.taken - pair.right.taken) <= min(abs(s.taken - pair.right.taken) for s in left) + 0.001
    assert sum(pair.orphan for pair in pairs if pair.time > 100.2) <= 1  # as a drifting rig leaves the tolerance
    assert max(wait for shot, wait in waits.items() if shot.taken > 5) < 0.07
    assert all(old.time <= new.time for old, new in pairwise(pairs))


@pytest.mark.parametrize("clocks", [(100, 137), (1.7e9, 5), (None, None), (None, 1.7e9), (1.7e9, None)])
def test_different_clocks_and_zero_stamps_pair_by_arrival(clocks):
    pairer, pairs, _ = run(camera(0, clock=clocks[0]) + camera(1, start=0.005, clock=clocks[1]))
    late = [pair for pair in pairs if (pair.left or pair.right).taken > 0.5]
    assert len(whole(late)) == len(late) >= 103
    assert all(pair.right.taken - pair.left.taken == pytest.approx(0.005) for pair in late)
    assert np.diff([pair.time for pair in late]) == pytest.approx(1 / 30, abs=1e-4)
    assert not pairer.synchronised
    if all(clocks):
        assert pairer.offset == pytest.approx(clocks[1] - clocks[0] + 0.005, abs=1e-4)


def test_the_tolerance_says_which_rigs_are_synchronised():
    shots = camera(0) + [shot for i, shot in enumerate(camera(1, start=0.015)) if i != 50]
    for tolerance, dropped in (0.01, 0), (0.02, 1):
        pairer, pairs, _ = run(shots, tolerance)
        assert (len(whole(pairs)), sum(pair.orphan for pair in pairs)) == (119, dropped)
        assert pairer.synchronised == bool(dropped)


def test_a_dead_eye_is_not_waited_for_and_pairs_resume_when_it_returns():
    _, pairs, waits = run(camera(0, 10) + [shot for shot in camera(1, 10) if not 0 < shot.taken < 1.95])
    assert not any(pair.orphan for pair in pairs)
    assert [round(pair.left.taken * 10) for pair in whole(pairs)] == [0, *range(21, 40)]
    assert all(wait == 0 for shot, wait in waits.items() if shot.eye == 0 and 0.75 < shot.taken < 2)


def test_a_slow_survey_rig_pairs_even_when_replayed_fast():
    shots = [Shot(eye, t, 100.0 + 2 * t, t / 100 + eye / 1000) for t in range(20) for eye in (0, 1)]
    assert [(pair.left.taken, pair.right.taken) for pair in run(shots)[1]] == [(t, t) for t in range(20)]


def test_pairing_survives_a_looping_bag():
    events = [(0, 9), (1, 9), (1, 9.1), (0, 1), (1, 1), (0, 1.1), (1, 1.1)]
    _, pairs, _ = run([Shot(eye, stamp, stamp, i / 20) for i, (eye, stamp) in enumerate(events)])
    assert [(pair.left.stamp, pair.right.stamp) for pair in pairs if not pair.orphan] == [(9, 9), (1, 1), (1.1, 1.1)]
