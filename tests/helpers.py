import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest

from p2uie_edge.io.files import DEMO_CLIP

ROOT = Path(__file__).parents[1]
P2UIE = [sys.executable, "-m", "p2uie_edge"]


def need(condition, problem):
    """CI must have everything but a GPU; elsewhere the test is skipped."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(problem)


def p2uie(*arguments, code=0, env=None, **options):
    command = [*P2UIE, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), **options)
    assert result.returncode == code, result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    return result


def enhance(*inputs, output, **options):
    """The command's own function, in this process. Returns its exit code."""
    from typer import Exit

    from p2uie_edge.cli.enhance import main

    try:
        main([str(path) for path in inputs], output and [str(output)], **options)
    except Exit as stop:
        return stop.exit_code
    return 0


def tool(name, *arguments):
    need(shutil.which(name), f"{name} is not installed")
    return subprocess.run([name, *map(str, arguments)], capture_output=True, check=True).stdout


def ffmpeg(*arguments):
    return tool("ffmpeg", "-v", "error", "-y", *arguments)


def probe(path, *arguments):
    return json.loads(
        tool("ffprobe", "-v", "error", "-of", "json", *(arguments or ["-show_streams", "-show_format"]), path)
    )


def isolated(command, seconds=240):
    """`command` on a loopback of its own, with its own /dev/shm and process tree."""
    need(shutil.which("unshare") and shutil.which("ip"), "unshare and ip are needed for a private network")
    setup = 'ip link set lo up && mount -t tmpfs -o size=2g tmpfs /dev/shm && exec "$@"'
    unshare = ["unshare", *["-r"] * bool(os.geteuid()), "-n", "-m", "-p", "-f", "--kill-child", "--mount-proc"]
    need(subprocess.run([*unshare, "true"]).returncode == 0, "this machine allows no private network")
    return [*unshare, "bash", "-c", setup, "-", "timeout", "-k", "3", str(seconds), *map(str, command)]


def read_frames(path, count=90):
    capture = cv2.VideoCapture(str(path))
    return [frame for _ in range(count) if (frame := capture.read()[1]) is not None]


@cache
def dive_frames():
    return read_frames(DEMO_CLIP)


def dive(width=160, height=90, index=0):
    return cv2.resize(dive_frames()[index], (width, height), interpolation=cv2.INTER_AREA)


def difference(a, b):
    return np.abs(np.asarray(a, float) - np.asarray(b, float))


WATERS = {  # per metre, as B, G, R: attenuation, backscatter, and the colour of open water in linear light
    "blue": ((0.05, 0.07, 0.45), (0.10, 0.09, 0.07), (0.36, 0.17, 0.005)),
    "green": ((0.28, 0.14, 0.42), (0.20, 0.22, 0.15), (0.11, 0.27, 0.02)),
    "turbid": ((0.55, 0.38, 0.60), (0.45, 0.45, 0.40), (0.13, 0.28, 0.09)),
}


def submerge(bgr, metres, water="blue"):
    """Unlike the training data: linear light, and separate attenuation and backscatter (Akkaynak and Treibitz 2018)."""
    attenuation, backscatter, veil = map(np.array, WATERS[water])
    metres = np.broadcast_to(metres, bgr.shape[:2])[..., None]
    lit = (bgr / 255) ** 2.2 * np.exp(-(attenuation - attenuation.min()) * 1.5)
    seen = lit * np.exp(-attenuation * metres) + veil * (1 - np.exp(-backscatter * metres))
    return (255 * seen.clip(0, 1) ** (1 / 2.2)).round().astype(np.uint8)
