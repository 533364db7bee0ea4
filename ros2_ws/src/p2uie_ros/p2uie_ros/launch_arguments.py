"""From the launch files' arguments to the node's parameters and remappings.

`ros2 launch` runs on the system's Python, so this imports neither p2uie_edge nor its libraries.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from p2uie_ros.parameters import SETTINGS

_TOPICS = {
    "image": "image_raw",
    "camera_info": "camera_info",
    "output": "enhanced/image",
    "tracking_output": "enhanced/image_tracking",
}
_PARAMETERS = {name: setting for name, setting in SETTINGS.items() if name != "stereo"}


class Argument(NamedTuple):
    default: str
    description: str


def _topics(stereo: bool) -> dict[str, str]:
    """Each argument that remaps a topic, with the node's own name for that topic."""
    if not stereo:
        return _TOPICS
    return {f"{eye}_{name}": f"{eye}/{topic}" for eye in ("left", "right") for name, topic in _TOPICS.items()}


def arguments(stereo: bool) -> dict[str, Argument]:
    return {
        "namespace": Argument("", "of the node and its topics"),
        "use_sim_time": Argument("", "true when a bag is played with --clock"),
        "params_file": Argument("", "a ROS parameter file"),
        **{name: Argument(topic, "a topic") for name, topic in _topics(stereo).items()},
        **{
            name: Argument("", f"{setting.description} (the node's default: {setting.default!r})")
            for name, setting in _PARAMETERS.items()
        },
    }


def _parse(name: str, text: str) -> Any:
    setting = _PARAMETERS.get(name)
    value: Any
    if setting and isinstance(setting.default, str):
        value = text  # as typed: YAML would make a number of frame_id:=0, and quote a password in its errors
    elif setting and re.fullmatch(r"[\d.]+e-?\d+", text):
        value = float(text)  # YAML 1.1 reads 1e-3 as text
    else:
        value = yaml.safe_load(text)
    if setting and (problem := setting.problem(value)):  # or the node would be respawned for ever
        raise ValueError(f"{name} is {problem}, not {text!r}")
    return value


def parameter_values(given: Mapping[str, str], stereo: bool) -> dict[str, Any]:
    """Only what was typed, so that it overrides params_file and nothing else does."""
    typed = {name: _parse(name, given[name]) for name in [*_PARAMETERS, "use_sim_time"] if given[name]}
    return typed | {"stereo": stereo}


def parameter_files(given: Mapping[str, str]) -> list[str]:
    if not given["params_file"]:
        return []
    path = Path(given["params_file"]).expanduser()  # a shell leaves the ~ in params_file:=~/a.yaml
    if not path.is_file():  # launch would only warn, and start the node with its defaults
        raise ValueError(f"params_file: no such file: {path}")
    return [str(path)]


def remappings(given: Mapping[str, str], stereo: bool) -> list[tuple[str, str]]:
    changed = {name: topic for name, topic in _topics(stereo).items() if given[name] != topic}
    for name in changed:
        if not re.fullmatch(r"[\w/~{}]+", given[name]):  # launch would print it, and it may hold a password
            raise ValueError(f"{name} is a topic, such as /camera/image_raw; a camera's address goes in source:=")
    return [(topic, given[name]) for name, topic in changed.items()]
