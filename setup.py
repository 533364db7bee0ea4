"""One distribution from four source roots. Everything else is in pyproject.toml."""

from setuptools import find_packages, setup

ROOTS = {"p2uie_edge": ".", "p2uie_export": "export", "p2uie_training": "training", "p2uie_benchmarks": "benchmarks"}

setup(
    packages=[name for top, root in ROOTS.items() for name in find_packages(root, include=[top, f"{top}.*"])],
    package_dir={top: top if root == "." else f"{root}/{top}" for top, root in ROOTS.items()},
    include_package_data=False,  # only what is listed here
    package_data={
        "p2uie_edge": ["py.typed", "models/lite/*", "models/mini/**/*", "io/*.mp4", "view/page/*"],
        "p2uie_training": ["configs/*.yaml"],
        "p2uie_benchmarks": ["quality/page/*"],
    },
)
