import numpy as np
import pytest

from p2uie_edge import P2uieError
from p2uie_edge.clock import PER_SECOND, FrameClock

NOW = 1_700_000_000


def intervals(timestamps):
    return list(map(FrameClock().tick, timestamps))


def test_intervals_gaps_steps_back_and_missing_stamps():
    wanted = [None, 0.5, 1 / 30, None, None, 1 / 30, 1 - 1 / 30]
    assert intervals([10, 10.5, 10.5, 15.5, 3, None, 4]) == pytest.approx(wanted)


@pytest.mark.parametrize("kind", [np.uint8, np.int8, np.uint16, np.uint32, np.int32, np.uint64, np.int64, np.float32])
def test_numpy_numbers_are_taken_as_python_ones(kind):
    got = intervals(np.array([5, 6, 3, 127, 0, 2], kind))
    assert got == [None, 1, None, None, None, 2]
    assert type(got[1]) is float


@pytest.mark.parametrize("unit", PER_SECOND)
def test_another_unit_since_1970_is_named_at_the_first_frame(unit):
    with pytest.raises(P2uieError, match=f"{unit} since 1970"):
        intervals([np.int64(NOW * PER_SECOND[unit])])


@pytest.mark.parametrize("unit", PER_SECOND)
@pytest.mark.parametrize("uptime", [0, 50, 1800, 86_400])
@pytest.mark.parametrize("rate", [10, 15, 20, 25, 29.97, 30, 60])
def test_another_unit_since_boot_is_named_despite_jitter_and_a_dropped_frame(unit, uptime, rate):
    seconds = uptime + np.delete(np.arange(20), 3) / rate + np.random.default_rng(0).normal(0, 0.0005, 19)
    with pytest.raises(P2uieError, match=unit):
        intervals((seconds * PER_SECOND[unit]).astype(np.int64))


@pytest.mark.parametrize("start", [0, 12_345.6, NOW])
@pytest.mark.parametrize("step", [6, 10, 15, 20, 30, 45, 60, 90, 120, 137, 200, 300, 500, 600, 1000, 3600, 86_400])
def test_stills_far_apart_in_true_seconds_each_start_a_sequence(start, step):
    assert intervals(start + step * np.arange(30) + np.random.default_rng(0).normal(0, 0.1, 30)) == [None] * 30


@pytest.mark.parametrize("step", [33.3, 40, 50, 100])
def test_unix_seconds_are_never_taken_for_milliseconds(step):
    assert intervals(NOW + step * np.arange(30)) == [None] * 30


@pytest.mark.parametrize("bad", [float("nan"), float("inf")])
def test_a_timestamp_is_finite(bad):
    with pytest.raises(P2uieError, match="number of seconds"):
        intervals([bad])
