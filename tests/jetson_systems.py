"""Stand-ins for a Jetson: Python with JetPack's system packages, and an Arm machine under qemu-user.

They are downloaded once, into .test_cache, and again when their recipe changes.
"""

import compileall
import hashlib
import inspect
import os
import re
import shutil
import subprocess
import sys

from filelock import FileLock
from helpers import ROOT, need

CACHE = ROOT / ".test_cache"
PIP_ENV = {"PIP_CACHE_DIR": str(CACHE / "pip"), "PIP_ROOT_USER_ACTION": "ignore"}
# Ubuntu's versions of what JetPack, ROS and colcon bring, where they meet ours.
SYSTEM_PACKAGES = {
    "3.10": "pip==22.0.2 setuptools==59.6.0 wheel==0.37.1 packaging==21.3 pyparsing==2.4.7 coverage==6.2 numpy==1.21.5"
    " scipy==1.8.0 pillow==9.0.1 click==8.0.3 pygments==2.11.2 protobuf==3.12.4 lz4==3.1.10",
    "3.12": "pip==24.0 setuptools==68.1.2 wheel==0.42.0 packaging==24.0 coverage==7.4.4 numpy==1.26.4 scipy==1.11.4"
    " pillow==10.2.0 pyyaml==6.0.1 click==8.1.6 pygments==2.17.2",
}
ARM_CPU = """processor\t: {}
Features\t: fp asimd aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm lrcpc dcpop asimddp
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x4
CPU part\t: 0xd0b
CPU revision\t: 1

"""


def run(*command, env=None, code=0, **options):
    """Returns all that it printed."""
    result = subprocess.run(
        list(map(str, command)),
        env=os.environ | PIP_ENV | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )
    assert result.returncode == code, result.stdout
    return result.stdout


def copy_of_the_clone(folder):
    """Building and installing write into the source tree, so they get one of their own."""
    products = ".*", "build", "install", "log", "*.egg-info", "__pycache__", "runs", "wheels"
    return shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(*products))


def _cached(name, build, *recipe):
    """The folder that `build(folder, *recipe)` fills."""
    folder, digest = CACHE / name, hashlib.sha256(repr([inspect.getsource(build), recipe]).encode()).hexdigest()
    CACHE.mkdir(exist_ok=True)
    with FileLock(CACHE / f"{name}.lock"):
        if not (folder / digest).exists():
            shutil.rmtree(folder, ignore_errors=True)
            build(folder, *recipe)
            (folder / digest).touch()
    return folder


def _install_python(folder, version, packages):
    run("micromamba", "create", "--yes", "--quiet", "--no-pyc", "--prefix", folder, "--override-channels", "--channel",
        "conda-forge", f"python={version}", "pip")  # fmt: skip
    run(folder / "bin/python", "-m", "pip", "install", "--no-deps", "--no-compile", *packages.split())


def system_python(version):
    need(shutil.which("micromamba"), "micromamba is not installed")
    return _cached(f"python{version}", _install_python, version, SYSTEM_PACKAGES[version]) / "bin/python"


def _write_byte_code(folder):
    """Natively, since Python's compiler is slow under qemu. Another version of Python just ignores the result."""
    compileall.compile_dir(
        folder, maxlevels=8, rx=re.compile(r"/(tests?|sympy|mpmath|cuda|tools|transformers)/"), quiet=2
    )


def _unpack_debian(folder):
    """apt works on a state of its own, so this machine's architectures and package lists stay as they are."""
    state = folder / "apt"
    for name in "lists/partial", "archives/partial":
        (state / name).mkdir(parents=True)
    (state / "status").touch()
    settings = {"APT::Architecture": "arm64", "APT::Architectures": "arm64", "Debug::NoLocking": "true"}
    settings |= {"Dir::State": state, "Dir::State::status": state / "status", "Dir::Cache": state}
    (state / "no-hooks").write_text("#clear APT::Update;\n")  # the hooks tidy this machine's own caches
    apt = ["apt-get", "-qq", "-c", state / "no-hooks", *(f"-o{name}={value}" for name, value in settings.items())]
    run(*apt, "update")
    run(*apt, "install", "--download-only", "--no-install-recommends", "python3", "libstdc++6", "zlib1g")
    for package in state.glob("archives/*.deb"):
        run("dpkg-deb", "--extract", package, folder)
    shutil.rmtree(state)
    _write_byte_code(folder / "usr/lib")
    # ONNX Runtime crashes on import unless this describes Arm cores.
    (folder / "proc").mkdir()
    (folder / "proc/cpuinfo").write_text("".join(ARM_CPU.format(core) for core in range(os.cpu_count())))


def _install_arm_wheels(folder, version, packages, constraints):
    platforms = [f"--platform=manylinux{tag}_aarch64" for tag in ("2014", *(f"_2_{minor}" for minor in range(17, 36)))]
    run(sys.executable, "-m", "pip", "install", "--target", folder, "--only-binary=:all:", "--no-compile", *platforms,
        "--python-version", version, "--constraint", ROOT / "jetson/constraints-jetpack6.txt", *packages)  # fmt: skip
    _write_byte_code(folder)


def arm_python(packages):
    """The command that runs Debian's arm64 Python, with JetPack 6's versions of `packages` and this clone."""
    need(shutil.which("qemu-aarch64-static") and shutil.which("apt-get"), "qemu-user-static and apt are needed")
    system = _cached("arm64", _unpack_debian)
    python = (system / "usr/bin/python3").resolve()
    constraints = [path.read_text() for path in sorted(ROOT.glob("jetson/constraints-*"))]
    site = _cached("arm64-wheels", _install_arm_wheels, python.name.removeprefix("python"), packages, constraints)
    # The Cortex-A76 is the nearest that qemu has to Orin's A78AE.
    return ["env", f"PYTHONPATH={ROOT}:{site}", "qemu-aarch64-static", "-cpu", "cortex-a76", "-L", system, python]
