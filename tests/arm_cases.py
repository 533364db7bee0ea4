"""What test_jetson_arm.py runs on this machine and on Arm. As a script: arm_cases.py FRAMES.npy RESULTS.npz"""

import sys
from importlib import import_module
from pathlib import Path

import cv2
import numpy as np
from numba.core.dispatcher import Dispatcher

from p2uie_edge import Enhancer
from p2uie_edge.correction import fixed_point
from p2uie_edge.frames import Yuv


def grey(frame):
    return np.ascontiguousarray(frame[..., 1])


def noisy(frame):
    return np.uint8((frame + np.random.default_rng(frame.sum()).normal(0, 10, frame.shape)).clip(0, 255))


def yuv(frame):
    y, v, u = cv2.split(frame[..., [1, 0, 2]])
    return Yuv((y, u[::2, ::2] // 2 + 64, v[::2, ::2] // 2 + 64), y.shape[1], (0.2126, 0.0722), 8, True)


# Name: the Enhancer's options, and the layout that a BGR frame is put in. Together they must run every kernel.
CASES = {
    "too narrow for fixed point": ({"denoise": 0}, lambda frame: frame[:, :31]),
    "colour": ({"denoise": 0}, np.asarray),
    "grey": ({"denoise": 0}, grey),
    "yuv": ({"denoise": 0}, yuv),
    "denoise": ({"brightness": 0.25}, noisy),  # dimmed, or a difference of one level would be multiplied
    "yuv, too narrow": ({"denoise": 0}, lambda frame: yuv(frame[:, :30])),
    "tracking": ({"purpose": "tracking"}, np.asarray),
    "large tracking": ({"purpose": "tracking"}, lambda frame: np.tile(frame, (6, 6, 1))),
}
ANY_ARITHMETIC = r"\b(f?add|f?sub|f?mul|fml[as]|[fsu]abd|fcmg[et]|[fsu]m(ax|in)\w*)\s+v\d+\.(4s|8h|16b)"
# Each module of kernels, and the NEON instruction that each must have: ANY_ARITHMETIC, or better, one that only its
# loop over pixels can give.
VECTOR_INSTRUCTIONS = {
    "p2uie_edge.correction.kernels": r"fcvtz[su]\s+v\d+\.4s",  # four floats become levels
    "p2uie_edge.correction.steadying.kernels": r"\b(uadd[lw]|fcvtzs)\s+v\d+\.",
    "p2uie_edge.temporal.kernels": ANY_ARITHMETIC,
    "p2uie_edge.temporal.denoise.kernels": ANY_ARITHMETIC,
}


def samples(frame):
    return np.concatenate([plane.ravel() for plane in frame.planes]) if isinstance(frame, Yuv) else frame.ravel()


def pictures(frames):
    results = {}
    for name, (options, layout) in CASES.items():
        enhancer = Enhancer(**options)
        results[name] = np.array([samples(enhancer(layout(frame))) for frame in frames])
    return results


def kernels(module):
    """Its numba functions by name, less those that are only inlined into others."""
    return {
        name: function
        for name, function in vars(import_module(module)).items()
        if isinstance(function, Dispatcher) and not function.targetoptions.get("forceinline")
    }


if __name__ == "__main__":
    results = Path(sys.argv[2])
    np.savez(results, **pictures(np.load(sys.argv[1])))
    for trace in fixed_point.ARGUMENTS:
        results.with_name(f"{trace.__name__}.s").write_text(fixed_point.compiled(trace).assembly())
    for module in VECTOR_INSTRUCTIONS:
        for name, kernel in kernels(module).items():
            for index, assembly in enumerate(kernel.inspect_asm().values()):
                results.with_name(f"{module}.{name}.{index}.s").write_text(assembly)
