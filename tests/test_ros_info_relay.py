import sys
from types import SimpleNamespace

import pytest
from helpers import ROOT

sys.path.append(str(ROOT / "ros2_ws/src/p2uie_ros"))
from p2uie_ros.info_relay import InfoRelay


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr("p2uie_ros.info_relay.MAX_WAIT", 0)


def play(script, lossless=False):
    """c1 is camera_info 1 arriving, i1 is image 1 arriving, o1 is image 1 going out, and t is the timer."""
    out = []
    relay = InfoRelay(lambda info: out.append(f"c{info.header.stamp.sec}"), lossless)
    for word in script.split():
        message = SimpleNamespace(header=SimpleNamespace(stamp=SimpleNamespace(sec=int(word[1:] or 0), nanosec=0)))
        if word[0] == "o":
            out.append(word)
        if word == "t":
            relay.release_overdue()
        else:
            {"c": relay.add_info, "i": relay.add_image, "o": relay.finish_image}[word[0]](message)
    return " ".join(out)


@pytest.mark.parametrize(
    ("script", "out"),
    [
        pytest.param("c1 i1 t i2 c2 c3 i3 t o1 t o3", "o1 c1 o3 c3", id="slow model"),
        pytest.param("c1 i1 c2 c3 t c4 i4 o1 t o4", "o1 c1 o4 c4", id="images lost on the way"),
        pytest.param("i1 o1 c1", "o1 c1", id="info after its image"),
        pytest.param("c0 i1 t i2 o1 o2", "c0 o1 o2", id="latched"),
        pytest.param("c1 i1 i2 t o2 t", "o2 c1", id="latched, with the stamp of a dropped image"),
        pytest.param("c11 i1 t c12 i2 o1 c13 o2", "c11 c12 o1 c13 o2", id="stamped differently"),
        pytest.param("c1 t c2 i2 c3 i3 t o2 o3", "c1 c2 o2 o3 c3", id="images start late"),
    ],
)
def test_camera_info_goes_with_its_image_or_by_itself(script, out):
    assert play(script) == out


def test_a_replay_loses_none():
    assert play("c1 c2 i2 c3 i3 t o2 o3", lossless=True) == "o2 c1 c2 o3 c3"
