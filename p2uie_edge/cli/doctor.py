"""p2uie doctor"""

import platform
import shutil
import signal
import subprocess
import sys
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from typer import Exit

from p2uie_edge import __version__
from p2uie_edge.cli import options

BASE = "pip install ."
# What it is for, its modules, and the command that installs them from a clone.
GROUPS = [
    ("enhancing", "numpy cv2 numba onnxruntime av PIL imagecodecs rosbags mcap", BASE),
    ("checkpoints", "torch diffusers transformers", "pip install '.[torch]'"),
    ("export", "onnx onnxscript", "pip install '.[export]'"),
    ("training", "omegaconf tensorboard", "pip install '.[training]'"),
    ("engines", "tensorrt|tensorrt_rtx cuda", "scripts/setup-jetson, or on a PC: pip install '.[jetson]' tensorrt"),
    ("the ROS node", "rclpy", "source /opt/ros/DISTRO/setup.bash"),
]
_TRIAL = """
import sys, time, numpy
from p2uie_edge import Enhancer, P2uieError
try:
    enhancer = Enhancer(sys.argv[1], sys.argv[2], build=False)
    frame = numpy.random.default_rng(0).integers(60, 160, (360, 640, 3), dtype=numpy.uint8)
    enhancer(frame)
except P2uieError as error:
    print(error)
    sys.exit(3)
print(enhancer.backend)
"""


def _try(model: str, backend: str) -> tuple[str, str]:
    """Runs a frame in a child process, so that a crash is a finding. Returns the state and the detail."""
    try:
        child = subprocess.run(
            [sys.executable, "-c", _TRIAL, model, backend], capture_output=True, text=True, timeout=900
        )
    except subprocess.TimeoutExpired:
        return "HUNG", "no answer in 15 minutes"
    if child.returncode < 0:
        return "CRASHED", f"{signal.Signals(-child.returncode).name}; reinstall the packages that this backend uses"
    state = {0: "works", 3: "unavailable"}.get(child.returncode, "FAILED")
    return state, ((child.stderr if state == "FAILED" else child.stdout).strip().splitlines() or [""])[-1]


def _installed() -> None:
    packages = metadata.packages_distributions()
    for purpose, modules, fix in GROUPS:
        found = {choice: next(filter(find_spec, choice.split("|")), None) for choice in modules.split()}
        if missing := [choice.split("|")[0] for choice, module in found.items() if not module]:
            print(f"  {purpose:<13} lacks {', '.join(missing)}. To fix it: {fix}")
        else:
            names = [name for module in found.values() for name in sorted(set(packages.get(str(module), [])))[:1]]
            print(f"  {purpose:<13} {', '.join(f'{name} {metadata.version(name)}' for name in names) or 'installed'}")


def main(model: options.Model = "lite") -> None:
    """Say what is installed, what will be used, and the command that fixes what is missing."""
    print(f"p2uie-edge {__version__}, Python {platform.python_version()}, {platform.system()} {platform.machine()}")
    if (release := Path("/etc/nv_tegra_release")).exists():
        print(f"Jetson Linux {release.read_text().splitlines()[0].lstrip('# ')}")
    print("Installed:")
    _installed()
    if Path("/dev/shm").is_dir() and shutil.disk_usage("/dev/shm").total < 256 << 20:
        print("  /dev/shm is too small for large ROS frames. In a container, add --ipc=host or --shm-size=1g")
    print(f"One frame through {model}:")
    states = {}
    for backend in "onnx", "tensorrt", "torch", "auto":
        states[backend], detail = _try(model, backend)
        shown = f"uses {detail}" if backend == "auto" else "works"
        print(f"  {backend:<13} {shown if states[backend] == 'works' else f'{states[backend]}: {detail}'}", flush=True)
    if states["auto"] != "works" or not set(states.values()) <= {"works", "unavailable"}:
        raise Exit(1)
