"""Monocular ORB-SLAM3 with its default settings, in a process of its own: `python -m ... FOLDER FOCAL RATE`.

It reads frames.npy and vocabulary.txt from the folder, and writes positions.npy there.
"""

from __future__ import annotations

import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

ORB = {"nFeatures": 1000, "scaleFactor": 1.2, "nLevels": 8, "iniThFAST": 20, "minThFAST": 7}
VIEWER = [  # it is never shown, but ORB-SLAM3 stops if one of its settings is missing
    "KeyFrameSize", "KeyFrameLineWidth", "GraphLineWidth", "PointSize", "CameraSize", "CameraLineWidth",
    "ViewpointX", "ViewpointY", "ViewpointZ", "ViewpointF",
]  # fmt: skip


def _settings(width: int, height: int, focal: float, rate: int) -> str:
    camera = {"type": '"PinHole"', "width": width, "height": height, "fps": rate, "RGB": 0}
    lens = {"fx": focal, "fy": focal, "cx": (width - 1) / 2, "cy": (height - 1) / 2}
    groups = {"Camera": camera, "Camera1": lens, "ORBextractor": ORB, "Viewer": dict.fromkeys(VIEWER, 1.0)}
    lines = [f"{group}.{name}: {value}" for group, values in groups.items() for name, value in values.items()]  # type: ignore[attr-defined]
    return "\n".join(["%YAML:1.0", 'File.version: "1.0"', "loopClosing: 0", *lines, ""])


def _others_are_running() -> bool:
    for thread in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # it has ended
            state = (thread / "stat").read_text().rpartition(") ")[2][0]
            if state == "R" and int(thread.name) != threading.get_native_id():
                return True
    return False


def _wait_for_mapping() -> None:
    """Until its other threads sleep, so that a busy machine gives the same map as a quiet one."""
    quiet = 0
    while quiet < 3:
        time.sleep(0.002)
        quiet = 0 if _others_are_running() else quiet + 1


def main(folder: Path, focal: float, rate: int) -> None:
    import pyorbslam3

    frames, positions = np.load(folder / "frames.npy"), []
    (settings := folder / "camera.yaml").write_text(_settings(frames.shape[2], frames.shape[1], focal, rate))
    slam = pyorbslam3.Slam(str(folder / "vocabulary.txt"), settings, pyorbslam3.Sensor.MONOCULAR)
    for index, frame in enumerate(frames):
        result = slam.track_monocular(frame, index / rate)
        positions.append(result.pose_wc[:3, 3] if result.ok else [np.nan] * 3)
        _wait_for_mapping()
    np.save(folder / "positions.npy", positions)
    os._exit(0)  # its threads do not stop cleanly


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3]))
