"""Whether the shared-memory Fast DDS profile should be applied."""

from __future__ import annotations

import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

MIN_FREE = 256 << 20  # free bytes in /dev/shm: a segment each for the camera, the node and a subscriber, and some spare
_OWN_SETTINGS = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE", "FASTDDS_BUILTIN_TRANSPORTS")


def why_not(environment: Mapping[str, str]) -> str:
    """Empty if the profile fits."""
    if "fastrtps" not in (environment.get("RMW_IMPLEMENTATION") or "fastrtps"):
        return "the middleware is not Fast DDS"
    for name in _OWN_SETTINGS:
        if environment.get(name):
            return f"{name} is set already"
    if any(Path(f"DEFAULT_{name}_PROFILES.xml").exists() for name in ("FASTRTPS", "FASTDDS")):
        return "this folder has a Fast DDS profile of its own"
    if not Path("/dev/shm").is_dir() or shutil.disk_usage("/dev/shm").free < MIN_FREE:
        return "/dev/shm is too small; in a container, add --ipc=host or --shm-size=1g"
    return ""


def profile_name(environment: Mapping[str, str]) -> str:
    """The default profile sends UDP on every interface, which would override a localhost-only setting."""
    discovery = environment.get("ROS_AUTOMATIC_DISCOVERY_RANGE", "").upper()
    local = environment.get("ROS_LOCALHOST_ONLY") == "1" or (
        discovery in ("LOCALHOST", "OFF") and not environment.get("ROS_STATIC_PEERS")
    )
    return "fastdds_shm_localhost.xml" if local else "fastdds_shm.xml"


class Choice(NamedTuple):
    environment: dict[str, str]  # to add to the node's
    message: str


def choose(environment: Mapping[str, str], profiles: Path) -> Choice:
    if obstacle := why_not(environment):
        return Choice({}, f"no shared-memory profile: {obstacle}")
    profile = profiles / profile_name(environment)
    advice = f"start the camera driver with FASTRTPS_DEFAULT_PROFILES_FILE={shlex.quote(str(profile))} as well"
    return Choice({"FASTRTPS_DEFAULT_PROFILES_FILE": str(profile)}, f"using shared memory: {advice}")
