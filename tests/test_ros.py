import sys
from collections import namedtuple

import pytest
from helpers import ROOT
from ros_workspace import run_node_tests

sys.path.append(str(ROOT / "ros2_ws/src/p2uie_ros"))
from p2uie_ros import transport


def test_the_installed_node_over_real_dds(tmp_path):
    run_node_tests(tmp_path, "not bundle")


@pytest.mark.parametrize(
    ("environment", "megabytes", "reason"),
    [
        ({}, 2000, ""),
        ({}, 64, "too small"),
        ({"FASTRTPS_DEFAULT_PROFILES_FILE": "mine.xml"}, 2000, "set already"),
        ({"RMW_IMPLEMENTATION": "rmw_cyclonedds_cpp"}, 2000, "not Fast DDS"),
    ],
)
def test_the_profile_is_applied_only_where_it_fits(monkeypatch, environment, megabytes, reason):
    monkeypatch.setattr("shutil.disk_usage", lambda _: namedtuple("Usage", "free")(megabytes << 20))
    obstacle = transport.why_not(environment)
    assert reason in obstacle if reason else not obstacle


@pytest.mark.parametrize("wish", [{"ROS_LOCALHOST_ONLY": "1"}, {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}])
def test_a_wish_to_stay_on_this_machine_is_kept(wish):
    assert "127.0.0.1" in (ROOT / "ros2_ws/src/p2uie_ros/config" / transport.profile_name(wish)).read_text()
