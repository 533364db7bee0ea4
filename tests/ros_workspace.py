"""Builds the workspace with colcon, and runs its tests on the installed node in a private network."""

import os
import subprocess
from pathlib import Path

from helpers import ROOT, isolated, need


def ros_venv():
    venv = Path(os.environ.get("P2UIE_ROS", "nowhere")).absolute()
    need((venv / "bin/colcon").exists(), "P2UIE_ROS does not name a venv with rclpy and colcon")
    return venv


def run_node_tests(folder, selection, **env):
    venv = ros_venv()
    places = "--build-base", folder / "build", "--install-base", folder / "install"
    subprocess.run(
        [venv / "bin/colcon", "--log-base", folder / "log", "build", *places], cwd=ROOT / "ros2_ws", check=True
    )
    tests = [
        venv / "bin/python",
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        ROOT / "ros2_ws/src/p2uie_ros/test",
        "-k",
        selection,
    ]
    command = isolated(["bash", "-c", 'source "$0" && exec "$@"', folder / "install/setup.bash", *tests], 600)
    env |= {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_HOME": folder / "home", "P2UIE_PRIVATE": "1"}
    result = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "skipped" not in result.stdout
