"""The aarch64 wheels under qemu-user. The cases and kernels are listed in arm_cases.py."""

import re

import arm_cases
import numpy as np
from helpers import ROOT, difference, dive
from jetson_systems import arm_python, run

PACKAGES = ["numba", "onnxruntime", "opencv-python-headless"]  # what Enhancer imports


def test_every_module_of_kernels_is_listed():
    sources = [*ROOT.glob("p2uie_edge/**/kernels.py"), *ROOT.glob("p2uie_edge/**/kernels/")]
    modules = {".".join(path.relative_to(ROOT).with_suffix("").parts) for path in sources}
    assert modules == set(arm_cases.VECTOR_INSTRUCTIONS)


def test_arm_gives_the_same_pictures_from_vector_code(tmp_path):
    frames = np.array([dive(160, 90, index) for index in range(4)])
    np.save(tmp_path / "frames.npy", frames)
    # An empty cache, because numba cannot show the assembly of a kernel that it loads.
    env = {"NUMBA_CACHE_DIR": str(tmp_path / "numba")}
    run(*arm_python(PACKAGES), arm_cases.__file__, tmp_path / "frames.npy", tmp_path / "arm.npz", env=env, timeout=1200)

    on_arm = np.load(tmp_path / "arm.npz")
    for name, here in arm_cases.pictures(frames).items():
        assert here.std() > 5, f"{name} is blank"
        assert difference(on_arm[name], here).max() <= 1, name
    assert difference(on_arm["colour"], frames.reshape(len(frames), -1)).mean() > 5

    assert {"ld3", "sqrdmulh", "st3"} <= set((tmp_path / "trace_colour.s").read_text().split())
    assert "sqrdmulh" in (tmp_path / "trace_yuv.s").read_text()
    for module, instruction in arm_cases.VECTOR_INSTRUCTIONS.items():
        assert arm_cases.kernels(module)
        for name in arm_cases.kernels(module):
            listings = list(tmp_path.glob(f"{module}.{name}.*.s"))
            assert listings, f"no case in arm_cases.py runs {module}.{name}"
            for listing in listings:
                assert re.search(instruction, listing.read_text()), f"{listing} has no vector loop"
