import ast
import re
import shutil
import subprocess
import sys
import zipfile

import cv2
import pytest
from helpers import ROOT, difference, dive, ffmpeg, isolated, p2uie, read_frames
from ros_workspace import ros_venv

LAYERS = ["p2uie_edge", "export/p2uie_export", "training/p2uie_training", "benchmarks/p2uie_benchmarks"]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (
                name.split(".")[0]
                for name in ([node.module] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names])
            )


def test_imports_run_one_way_and_torch_stays_in_its_place():
    for index, layer in enumerate(LAYERS):
        above = {name.rpartition("/")[2] for name in LAYERS[index + 1 :]}
        for path in (ROOT / layer).rglob("*.py"):
            may_use_torch = index or path.parent.name == "networks" or path.name == "torch.py"
            assert not set(imports(path)) & (above | (set() if may_use_torch else {"torch"})), path


@pytest.fixture
def clone(tmp_path):
    """Building writes into the source tree, so it gets one of its own."""
    return shutil.copytree(
        ROOT, tmp_path / "clone", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__", "runs")
    )


def test_a_wheel_runs_offline_outside_the_checkout_with_no_torch(clone, tmp_path):
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, clone], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(site := tmp_path / "site")
    assert (site / "p2uie_training/configs/paper.yaml").exists()
    requirements = re.findall(r"Requires-Dist: ([\w-]+)(?!.*extra)", next(site.glob("*/METADATA")).read_text())
    assert "numba" in requirements
    assert "torch" not in requirements
    (site / "torch.py").write_text("raise SystemExit('torch was imported')")
    code = f"import p2uie_edge.cli as cli; assert cli.__file__.startswith({str(site)!r}); cli.main()"
    subprocess.run(
        isolated(["env", f"PYTHONPATH={site}", sys.executable, "-c", code, "demo"]), cwd=tmp_path, check=True
    )
    assert len(read_frames(tmp_path / "p2uie-demo.mp4")) == 90


def test_the_oldest_libraries_give_the_same_pictures(tmp_path):
    (source := tmp_path / "in").mkdir()
    cv2.imwrite(str(source / "photo.png"), dive())
    ffmpeg("-loop", 1, "-i", source / "photo.png", "-frames:v", 3, "-c:v", "png", source / "rgb.mov")
    subprocess.run([ros_venv() / "bin/p2uie", "enhance", source, "-o", tmp_path / "old"], check=True)
    p2uie("enhance", source, "-o", tmp_path / "new")
    for name in "photo.png", "rgb.mov":
        old, new = (read_frames(tmp_path / folder / name) for folder in ("old", "new"))
        assert difference(old, new).mean() < 2 < difference(old, [dive()]).mean()


@pytest.mark.parametrize(("jetpack", "python", "cuda"), [(6, "cp310", 12), (7, "cp312", 13)])
def test_the_jetson_constraints_resolve_for_aarch64(clone, tmp_path, jetpack, python, cuda):
    script = ["env", f"PYTHON={sys.executable}", clone / "scripts/setup-jetson"]
    subprocess.run([*script, "--download", tmp_path / "wheels", "--jetpack", str(jetpack)], check=True)
    wheels = {path.name.split("-")[0].lower(): path.name for path in (tmp_path / "wheels").iterdir()}
    assert all(name.endswith(("aarch64.whl", "any.whl")) for name in wheels.values())
    assert wheels["numpy"].startswith(f"numpy-1.26.4-{python}")
    assert wheels["cuda_bindings"].startswith(f"cuda_bindings-{cuda}.")
    assert not re.match(r"onnxruntime-1\.2[1-4]\.", wheels["onnxruntime"])
    assert not {"torch", "tensorrt"} & set(wheels)
