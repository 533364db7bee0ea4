import ast
import os
import re
import subprocess
import sys
import zipfile

import cv2
from helpers import ROOT, difference, dive, ffmpeg, isolated, p2uie, read_frames
from jetson_systems import copy_of_the_clone
from ros_workspace import ros_venv

PACKAGES = ["p2uie_edge", "export/p2uie_export", "training/p2uie_training", "benchmarks/p2uie_benchmarks"]
# The parts of p2uie_edge, from the bottom. Each imports only from its own row and those before it.
LAYERS = [
    {"errors", "telemetry", "threads", "jit", "lanes", "atomic", "pairing", "clock", "controls"},
    {"correction", "frames", "bit_depth"},
    {"temporal"},
    {"models", "networks", "backends"},
    {"pictures", "enhancer", "stereo", "failsafe"},
    {"io"},
    {"pipelines"},
    {"view"},
    {"cli", "__init__", "__main__"},
]
# Reading and writing files needs no model: of the rows before its own, io takes only these.
BELOW_IO = LAYERS[0] | LAYERS[1]


def imports(path):
    """Full names: `from a import b` gives a.b."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path}: a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way_and_torch_stays_in_its_place():
    for index, package in enumerate(PACKAGES):
        above = {name.rpartition("/")[2] for name in PACKAGES[index + 1 :]}
        for path in (ROOT / package).rglob("*.py"):
            may_use_torch = index or path.parent.name == "networks" or path.name == "torch.py"
            imported = {name.split(".")[0] for name in imports(path)}
            assert not imported & (above | (set() if may_use_torch else {"torch"})), path


def test_imports_run_one_way_inside_p2uie_edge():
    public_names = {"P2uieError": "errors", "__version__": "errors", "Correction": "correction"}
    public_names |= {"Enhancer": "enhancer", "Stereo": "stereo"}
    for path in (ROOT / "p2uie_edge").rglob("*.py"):
        file = path.relative_to(ROOT / "p2uie_edge")
        part = file.with_suffix("").parts[0]
        rows = [index for index, layer in enumerate(LAYERS) if part in layer]
        assert rows, f"{part} has no place in LAYERS"
        allowed = BELOW_IO | {"io"} if part == "io" else set().union(*LAYERS[: rows[0] + 1])
        for name in imports(path):
            if name.startswith("p2uie_edge."):
                imported = name.split(".")[1]
                assert public_names.get(imported, imported) in allowed, f"{path} imports {name}"


def test_a_wheel_runs_offline_outside_the_checkout_with_no_torch(tmp_path):
    clone = copy_of_the_clone(tmp_path / "clone")
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, clone], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(site := tmp_path / "site")
    assert {path.name for path in site.glob("p2uie_edge/view/page/*")} == set(os.listdir(ROOT / "p2uie_edge/view/page"))
    assert (site / "p2uie_training/configs/paper.yaml").exists()
    assert len(list(site.glob("p2uie_edge/models/mini/**/*"))) == len(list(ROOT.glob("p2uie_edge/models/mini/**/*")))
    requirements = re.findall(r"Requires-Dist: ([\w-]+)(?!.*extra)", next(site.glob("*/METADATA")).read_text())
    assert "numba" in requirements
    assert "torch" not in requirements
    (site / "torch.py").write_text("raise SystemExit('torch was imported')")
    code = f"import p2uie_edge.cli as cli; assert cli.__file__.startswith({str(site)!r}); cli.main()"
    subprocess.run(
        isolated(["env", f"PYTHONPATH={site}", sys.executable, "-c", code, "demo"]), cwd=tmp_path, check=True
    )
    assert len(read_frames(tmp_path / "p2uie-demo.mp4")) == 90
    subprocess.run(
        ["env", f"PYTHONPATH={site}", sys.executable, "-c", "import p2uie_edge.view.server"], cwd=tmp_path, check=True
    )


def test_the_oldest_libraries_give_the_same_pictures(tmp_path):
    (source := tmp_path / "in").mkdir()
    cv2.imwrite(str(source / "photo.png"), dive())
    ffmpeg("-loop", 1, "-i", source / "photo.png", "-frames:v", 3, "-c:v", "png", source / "rgb.mov")
    subprocess.run([ros_venv() / "bin/p2uie", "enhance", source, "-o", tmp_path / "old"], check=True)
    p2uie("enhance", source, "-o", tmp_path / "new")
    for name in "photo.png", "rgb.mov":
        old, new = (read_frames(tmp_path / folder / name) for folder in ("old", "new"))
        assert difference(old, new).mean() < 2 < difference(old, [dive()]).mean()
