"""What the launch files share."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_share_directory
from launch import LaunchDescription  # type: ignore[attr-defined]
from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from p2uie_ros import launch_arguments, transport

RESPAWN_DELAY = 1.0  # seconds


def describe(stereo: bool) -> LaunchDescription:
    def start(context: Any) -> list[Any]:
        given = context.launch_configurations
        values = {
            name: ParameterValue(value, value_type=str) if isinstance(value, str) else value
            for name, value in launch_arguments.parameter_values(given, stereo).items()
        }
        shared_memory = transport.choose(os.environ, Path(get_package_share_directory("p2uie_ros"), "config"))
        node = Node(
            package="p2uie_ros", executable="enhance_node", namespace=given["namespace"] or None, output="screen",
            parameters=[*launch_arguments.parameter_files(given), values],
            remappings=launch_arguments.remappings(given, stereo), additional_env=shared_memory.environment,
            respawn=True, respawn_delay=RESPAWN_DELAY,
        )  # fmt: skip
        return [LogInfo(msg=shared_memory.message), node]

    declared = [
        DeclareLaunchArgument(name, default_value=argument.default, description=argument.description)
        for name, argument in launch_arguments.arguments(stereo).items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])
