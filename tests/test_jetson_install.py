"""scripts/setup-jetson, run for real beside the system packages of JetPack, and `p2uie doctor` on a broken install."""

import platform
import re
import sys
import zipfile
from importlib import metadata

import cv2
import pytest
from helpers import difference, dive, isolated, p2uie
from jetson_systems import copy_of_the_clone, run, system_python
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from p2uie_edge import Enhancer

# Byte code is written only for what is imported, which is quicker. pip reads this "0" as "do not compile".
QUICK = {"PIP_NO_COMPILE": "0", "PYTHONDONTWRITEBYTECODE": ""}


@pytest.fixture
def clone(tmp_path):
    return copy_of_the_clone(tmp_path / "clone")


def check_install(clone, python, env):
    """From outside the clone and with no network: the launcher enhances a photo, and the node is built for the venv."""
    folder = clone.parent
    cv2.imwrite(str(folder / "in.png"), dive())
    output = run(*isolated([clone / "p2uie", "enhance", "in.png", "-o", "out.png"]), cwd=folder, env=env)
    assert "Warning" not in output
    enhanced = cv2.imread(str(folder / "out.png"))
    assert difference(enhanced, Enhancer().still(dive())).mean() < 0.5 < 5 < difference(enhanced, dive()).mean()

    node = clone / "ros2_ws/install/p2uie_ros/lib/p2uie_ros/enhance_node"
    code = (
        "import numpy, p2uie_ros, wheel; print(numpy.__version__, wheel.__file__)"  # wheel is the system's, as rclpy is
    )
    script = 'source ros2_ws/install/setup.bash && .venv/bin/python -c "$0"'
    numpy_version, system_package = run("bash", "-c", script, code, cwd=clone, env=env).split(maxsplit=1)
    assert numpy_version == "1.26.4"
    assert system_package.startswith(str(python.parents[1]))
    assert node.read_text().startswith(f"#!{clone}/.venv/bin/python\n")


@pytest.mark.parametrize(
    ("version", "options"),
    [
        ("3.10", ["--jetpack", "6"]),
        pytest.param("3.12", ["--jetpack", "7"], marks=pytest.mark.full_size),
        pytest.param("3.12", [], marks=pytest.mark.full_size, id="pc"),
    ],
)
def test_the_online_install(clone, version, options):
    env = QUICK | {"PYTHON": str(python := system_python(version))}
    report = run(clone / "scripts/setup-jetson", *options, env=env)
    assert "auto          uses onnx" in report
    check_install(clone, python, env)


def test_the_offline_install_on_jetpack_6(clone, tmp_path):
    """The wheels come from another version of Python, and the user has Ubuntu 24.04's coverage too."""
    script, wheels = clone / "scripts/setup-jetson", tmp_path / "my wheels"
    run(script, "--download", wheels, "--jetpack", 6, "--arch", platform.machine(), env={"PYTHON": sys.executable})
    env = QUICK | {"PYTHON": str(python := system_python("3.10")), "PYTHONUSERBASE": str(tmp_path / "user")}
    run(python, "-m", "pip", "install", "--user", "coverage==7.4.4", env=env)
    run(*isolated([script, "--wheels", wheels, "--jetpack", 6], 900), env=env)
    check_install(clone, python, env)

    # An update that fails leaves the robot as it was.
    next(wheels.glob("p2uie_edge-*")).write_bytes(b"cut short")
    run(*isolated([script, "--wheels", wheels, "--jetpack", 6]), env=env, code=1)
    run(clone / ".venv/bin/python", "-c", "import p2uie_edge, wheel", cwd=tmp_path, env=env)


@pytest.mark.parametrize(("jetpack", "python", "cuda"), [(6, "3.10", 12), (7, "3.12", 13)])
def test_the_wheels_for_a_jetson_are_complete(clone, tmp_path, jetpack, python, cuda):
    folder = tmp_path / "wheels"
    run(clone / "scripts/setup-jetson", "--download", folder, "--jetpack", jetpack, env={"PYTHON": sys.executable})
    wheels = {canonicalize_name(path.name.split("-")[0]): path for path in folder.iterdir()}
    assert all(path.name.endswith(("aarch64.whl", "any.whl")) for path in wheels.values())
    assert wheels["numpy"].name.startswith(f"numpy-1.26.4-cp{python.replace('.', '')}")
    assert wheels["cuda-bindings"].name.startswith(f"cuda_bindings-{cuda}.")
    assert not re.match(r"onnxruntime-1\.2[1-4]\.", wheels["onnxruntime"].name)
    assert not {"torch", "tensorrt"} & set(wheels)

    # pip chose them by this machine's environment markers. The Jetson's must be met too.
    jetson = {
        "python_version": python,
        "python_full_version": f"{python}.3",
        "platform_machine": "aarch64",
        "extra": "",
    }
    for path in wheels.values():
        (info,) = (entry for entry in zipfile.Path(path).iterdir() if entry.name.endswith(".dist-info"))
        for needed in map(Requirement, metadata.PathDistribution(info).requires or []):
            if not needed.marker or needed.marker.evaluate(jetson):
                wheel = wheels.get(canonicalize_name(needed.name))
                assert wheel and wheel.name.split("-")[1] in needed.specifier, f"{path.name} needs {needed}"


def test_a_wrong_python_or_folder_is_named_before_anything_changes(clone):
    script = clone / "scripts/setup-jetson"
    env = {"PYTHON": str(system_python("3.10"))}
    assert "is Python 3.10, but 3.12 is needed" in run(script, "--jetpack", 7, env=env, code=1)
    assert "docs is not a folder of our wheels" in run(script, "--wheels", clone / "docs", env=env, code=1)
    assert not (clone / ".venv").exists()


def test_doctor_shows_the_true_cause_of_an_import_error(tmp_path):
    """As Ubuntu's coverage breaks numba, and a missing shared library breaks a package that then gives advice."""
    (tmp_path / "coverage.py").write_text("import types")
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError(name='torch')")
    (tmp_path / "av.py").write_text(
        "try:\n    raise OSError('libz.so.1: cannot open\\nshared object file')\n"
        "except OSError:\n    raise ImportError('Please read this.\\nAnd reinstall.')"
    )
    (tmp_path / "numba.py").write_text("import coverage\ncoverage.types.Tracer")
    report = p2uie("doctor", code=1, env={"PYTHONPATH": str(tmp_path)}).stdout
    cause = f"FAILED: AttributeError: module 'types' has no attribute 'Tracer' (raised in {tmp_path}/numba.py)"
    assert f"import numba {cause}" in report
    assert f"auto          {cause}" in report
    assert "import av FAILED: OSError: libz.so.1: cannot open shared object file" in report
