"""p2uie doctor"""

import platform
import shutil
import signal
import subprocess
import sys
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from typer import Exit

from p2uie_edge import __version__
from p2uie_edge.cli import options


class Group(NamedTuple):
    purpose: str
    modules: str  # `a|b` means that either will do
    fix: str  # the command that installs them, in a clone
    try_import: bool = False  # the others are slow to import, or a backend's trial imports them


class Trial(NamedTuple):
    state: str  # works, unavailable, FAILED, CRASHED or HUNG
    detail: str


_BASE = "numpy cv2 numba onnxruntime av PIL pi_heif imagecodecs simplejpeg tifffile rosbags mcap tornado"
GROUPS = [
    Group("enhancing", _BASE, "pip install .", try_import=True),
    Group("checkpoints", "torch diffusers transformers", "pip install '.[torch]'"),
    Group("export", "onnx onnxscript", "pip install '.[export]'"),
    Group("training", "omegaconf tensorboard", "pip install '.[training]'"),
    Group(
        "engines", "tensorrt|tensorrt_rtx cuda", "scripts/setup-jetson, or on a PC: pip install '.[jetson]' tensorrt"
    ),
    Group("the ROS node", "rclpy", "source /opt/ros/DISTRO/setup.bash", try_import=True),
]
# Libraries wrap an import error in pages of advice, so the child reports the first error of the chain, and its place.
_CHILD = """
import sys, traceback
from p2uie_edge import P2uieError
try:
    exec(sys.argv[1])
except P2uieError as error:
    print(error)
    sys.exit(3)
except Exception as error:
    while cause := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        error = cause
    files = [frame.filename for frame in traceback.extract_tb(error.__traceback__) if frame.filename[0] != "<"]
    print(f"{type(error).__name__}:", *str(error).split(), *(f"(raised in {file})" for file in files[-1:]))
    sys.exit(4)
"""
_ONE_FRAME = """
import numpy
from p2uie_edge.enhancer import Enhancer
enhancer = Enhancer(sys.argv[2], sys.argv[3], build=False)
enhancer(numpy.random.default_rng(0).integers(60, 160, (360, 640, 3), dtype=numpy.uint8))
print(enhancer.backend)
"""


def _try(code: str, *arguments: str) -> Trial:
    """Runs `code` in a child process, so that a crash can be reported too."""
    command = [sys.executable, "-c", _CHILD, code, *arguments]
    try:
        child = subprocess.run(command, capture_output=True, text=True, timeout=900)
    except subprocess.TimeoutExpired:
        return Trial("HUNG", "no answer in 15 minutes")
    if child.returncode < 0:
        return Trial("CRASHED", f"{signal.Signals(-child.returncode).name}; reinstall the packages that this uses")
    output = child.stdout if child.returncode in (0, 3, 4) else child.stderr
    return Trial({0: "works", 3: "unavailable"}.get(child.returncode, "FAILED"), output.strip().rpartition("\n")[2])


def _report_packages() -> bool:
    """Returns whether every module that was tried could be imported."""
    packages, healthy = metadata.packages_distributions(), True
    for group in GROUPS:
        found = {choice: next(filter(find_spec, choice.split("|")), "") for choice in group.modules.split()}
        if missing := [choice.split("|")[0] for choice, module in found.items() if not module]:
            summary = f"lacks {', '.join(missing)}. To fix it: {group.fix}"
        else:
            names = [packages[module][0] for module in found.values() if module in packages]
            summary = ", ".join(f"{name} {metadata.version(name)}" for name in names) or "installed"
        print(f"  {group.purpose:<13} {summary}", flush=True)
        for module in found.values():
            if module and group.try_import and (trial := _try(f"import {module}")).state != "works":
                print(f"  {'':<13} import {module} {trial.state}: {trial.detail}", flush=True)
                healthy = False
    return healthy


def main(model: options.Model = "lite") -> None:
    """Say what is installed, what will be used, and the command that fixes what is missing."""
    print(f"p2uie-edge {__version__}, Python {platform.python_version()}, {platform.system()} {platform.machine()}")
    if (release := Path("/etc/nv_tegra_release")).exists():
        print(f"Jetson Linux {release.read_text().splitlines()[0].lstrip('# ')}")
    print("Installed:")
    healthy = _report_packages()
    if Path("/dev/shm").is_dir() and shutil.disk_usage("/dev/shm").total < 256 << 20:
        print("  /dev/shm is too small for large ROS frames. In a container, add --ipc=host or --shm-size=1g")
    print(f"One frame through {model}:")
    for backend in "onnx", "tensorrt", "torch", "auto":
        trial = _try(_ONE_FRAME, model, backend)
        if trial.state == "works":
            summary = f"uses {trial.detail}" if backend == "auto" else "works"
        else:
            summary = f"{trial.state}: {trial.detail}"
            if trial.state != "unavailable" or backend == "auto":
                healthy = False
        print(f"  {backend:<13} {summary}", flush=True)
    if not healthy:
        raise Exit(1)
