from glob import glob

from setuptools import setup

setup(
    name="p2uie_ros",
    version="0.1.0",
    packages=["p2uie_ros"],
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/p2uie_ros"]),
        ("share/p2uie_ros", ["package.xml"]),
        *((f"share/p2uie_ros/{folder}", glob(f"{folder}/*.*")) for folder in ("launch", "config", "systemd")),
    ],
    entry_points={"console_scripts": ["enhance_node = p2uie_ros.node:main"]},
)
