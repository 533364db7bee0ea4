"""The hardware and versions behind a result, and what a Jetson's sensors say."""

from __future__ import annotations

import os
import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from p2uie_edge import P2uieError, __version__
from p2uie_edge.backends.tensorrt.cuda import Gpu
from p2uie_edge.threads import cores

_CPU_FIELDS = slice(11, 15)  # of /proc/PID/stat, after the name: utime, stime, cutime and cstime
_PACKAGES = "numpy numba onnxruntime opencv-python-headless av torch tensorrt tensorrt_rtx pyiqa pycolmap"


def _read(path: Path) -> str:
    try:
        return path.read_bytes().decode(errors="replace").strip("\0\n ")
    except OSError:  # some thermal zones exist but refuse to be read
        return ""


def describe() -> dict[str, Any]:
    versions, gpu = {"p2uie-edge": __version__, "python": platform.python_version()}, None
    for name in _PACKAGES.split():
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    with suppress(P2uieError):
        gpu = Gpu().name
    cpu = re.search(r"model name\s*: (.*)", _read(Path("/proc/cpuinfo")))
    return {
        "board": _read(Path("/proc/device-tree/model")) or None,
        "cpu": cpu[1] if cpu else platform.machine(),
        "cores": cores(),
        "gpu": gpu,
        "system": f"{platform.system()} {platform.machine()}",
        "versions": versions,
    }


def sensors(root: Path = Path("/sys")) -> dict[str, float]:
    """The hottest zone, and the power of a Jetson's INA3221 rails, where there are any."""
    zones = [_read(path) for path in root.glob("class/thermal/thermal_zone*/temp")]
    found = {"temperature_c": max(int(zone) for zone in zones if zone) / 1000} if any(zones) else {}
    rails = {}
    for label in root.glob("bus/i2c/drivers/ina3221/*/hwmon/hwmon*/in[123]_label"):
        volts, amps = (_read(label.with_name(f"{kind}{label.name[2]}_input")) for kind in ("in", "curr"))
        if volts and amps:
            rails[_read(label)] = int(volts) * int(amps) / 1e6
    # The Nano and NX measure their whole input. The AGX has only separate rails, one of them part of another.
    total = rails.get("VDD_IN", sum(watts for name, watts in rails.items() if not name.startswith("VDDQ")))
    return found | ({"power_w": round(total, 2)} if rails else {})


def _family(pid: int) -> list[str]:
    """A process and its children."""
    children = [_read(path) for path in Path(f"/proc/{pid}/task").glob("*/children")]
    return [str(pid), *" ".join(children).split()]


def megabytes(pid: int, key: str = "VmHWM") -> float:
    """The memory of a process and its children: by default the sum of their peaks, and with VmRSS what is in use."""
    found = (re.search(rf"{key}:\s*(\d+)", _read(Path(f"/proc/{process}/status"))) for process in _family(pid))
    return round(sum(int(match[1]) for match in found if match) * 1024 / 1e6)


def cpu_seconds(pid: int) -> float:
    """Used so far by a process and its children, those that have ended too."""
    fields = (_read(Path(f"/proc/{process}/stat")).rpartition(")")[2].split() for process in _family(pid))
    return sum(int(ticks) for each in fields for ticks in each[_CPU_FIELDS]) / os.sysconf("SC_CLK_TCK")
