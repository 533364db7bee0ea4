"""What the launch files share."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import yaml
from ament_index_python.packages import get_package_share_directory
from launch import LaunchDescription  # type: ignore[attr-defined]
from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from p2uie_ros import transport
from p2uie_ros.parameters import SETTINGS

RESPAWN_DELAY = 1.0  # seconds


def describe(topics: dict[str, str], stereo: bool) -> LaunchDescription:
    """`topics` maps each launch argument to the node's topic that it remaps."""
    names = [name for name in SETTINGS if name != "stereo"]
    texts = {name for name in names if isinstance(SETTINGS[name].default, str)}

    def start(context: Any) -> list[Any]:
        given = context.launch_configurations
        # Only what was typed is passed, so that it overrides params_file and nothing else does.
        values = {
            name: ParameterValue(given[name], value_type=str) if name in texts else yaml.safe_load(given[name])
            for name in [*names, "use_sim_time"] if given[name]
        }  # fmt: skip
        profile = Path(get_package_share_directory("p2uie_ros"), "config", transport.profile_name(os.environ))
        obstacle = transport.why_not(os.environ)
        advice = f"start the camera driver with FASTRTPS_DEFAULT_PROFILES_FILE={profile} as well"
        node = Node(
            package="p2uie_ros", executable="enhance_node", namespace=given["namespace"] or None, output="screen",
            parameters=[*filter(None, [given["params_file"]]), values | {"stereo": stereo}],
            remappings=[(topic, given[argument]) for argument, topic in topics.items() if given[argument] != topic],
            additional_env={} if obstacle else {"FASTRTPS_DEFAULT_PROFILES_FILE": str(profile)},
            respawn=True, respawn_delay=RESPAWN_DELAY,
        )  # fmt: skip
        return [
            LogInfo(msg=f"no shared-memory profile: {obstacle}" if obstacle else f"using shared memory: {advice}"),
            node,
        ]

    arguments = {
        "namespace": ("", "of the node and its topics"),
        "use_sim_time": ("", "true when a bag is played with --clock"),
        "params_file": ("", "a ROS parameter file"),
        **{argument: (topic, "a topic") for argument, topic in topics.items()},
        **{
            name: ("", f"{SETTINGS[name].description} (the node's default: {SETTINGS[name].default!r})")
            for name in names
        },
    }
    declared = [
        DeclareLaunchArgument(name, default_value=value, description=text) for name, (value, text) in arguments.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])
