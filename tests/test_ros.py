import ast
import sys
from collections import namedtuple
from pathlib import Path
from xml.etree import ElementTree

import pytest
from helpers import ROOT
from ros_workspace import run_node_tests

from p2uie_edge.controls import LIMITS, Controls

sys.path.append(str(ROOT / "ros2_ws/src/p2uie_ros"))
from p2uie_ros import launch_arguments, parameters, transport

PACKAGE = ROOT / "ros2_ws/src/p2uie_ros"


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
    choice = transport.choose(environment, PACKAGE / "config")
    assert reason in choice.message
    assert [Path(path).is_file() for path in choice.environment.values()] == ([] if reason else [True])


@pytest.mark.parametrize("wish", [{"ROS_LOCALHOST_ONLY": "1"}, {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}])
def test_a_wish_to_stay_on_this_machine_is_kept(wish):
    assert "127.0.0.1" in (ROOT / "ros2_ws/src/p2uie_ros/config" / transport.profile_name(wish)).read_text()


def test_the_node_s_controls_have_the_library_s_defaults_and_limits():
    settings = {name: parameters.SETTINGS[name] for name in parameters.CONTROLS}
    assert {name: setting.default for name, setting in settings.items()} == vars(Controls())
    assert {name: setting.limits for name, setting in settings.items() if setting.limits} == LIMITS


def launch(stereo=False, **typed):
    """The node's parameter files, parameters and remappings."""
    defaults = {name: argument.default for name, argument in launch_arguments.arguments(stereo).items()}
    assert set(typed) <= set(defaults)
    given = defaults | typed
    files, values = launch_arguments.parameter_files(given), launch_arguments.parameter_values(given, stereo)
    return files, values, launch_arguments.remappings(given, stereo)


def test_a_launch_passes_on_only_what_was_typed(tmp_path, monkeypatch):
    assert launch() == ([], {"stereo": False}, [])
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "rov.yaml").touch()
    assert launch(True, right_image="/cam1/image_raw", left_output="clear/image", params_file="~/rov.yaml") == (
        [str(tmp_path / "rov.yaml")],
        {"stereo": True},
        [("left/enhanced/image", "clear/image"), ("right/image_raw", "/cam1/image_raw")],
    )


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("strength", "0.5", 0.5),
        ("pair_tolerance", "2e-2", 0.02),
        ("bits", "12", 12),
        ("lossless", "True", True),
        ("use_sim_time", "true", True),
        ("frame_id", "0", "0"),
        ("source", "rtsp://a:b: [#c@127.0.0.1/", "rtsp://a:b: [#c@127.0.0.1/"),
    ],
)
def test_a_launch_argument_gets_its_parameter_s_type(name, text, value):
    passed = launch(**{name: text})[1][name]
    assert (passed, type(passed)) == (value, type(value))


@pytest.mark.parametrize(
    ("name", "text"),
    [("strength", "0,5"), ("backend", "cuda"), ("params_file", "/nowhere"), ("image", "rtsp://a:SECRET@127.0.0.1/")],
)
def test_a_bad_launch_argument_is_named_before_the_node_starts(name, text):
    with pytest.raises(ValueError, match=f"^{name}") as refusal:
        launch(**{name: text})
    assert "SECRET" not in str(refusal.value)


def test_package_xml_lists_all_that_is_imported():
    imported = set()
    for path in [*PACKAGE.glob("p2uie_ros/*.py"), *PACKAGE.glob("launch/*.py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                imported |= {name.partition(".")[0] for name in names}
    listed = {
        entry.text.removeprefix("python3-") for entry in ElementTree.parse(PACKAGE / "package.xml").iter("exec_depend")
    }
    assert listed == imported - sys.stdlib_module_names - {"p2uie_ros", "p2uie_edge"}


def test_the_unit_makes_its_user_linger():
    unit = PACKAGE / "systemd/p2uie.service"
    assert "\nExecStartPre=-+/bin/loginctl enable-linger ${USER}\n" in unit.read_text()
