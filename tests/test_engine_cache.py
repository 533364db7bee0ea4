"""Two processes that need the same engine."""

import subprocess
import sys

from helpers import ROOT

BUILD = """
import logging, sys, tensorrt
from p2uie_edge.backends.tensorrt.engines import Engines
from p2uie_edge.models.resolve import resolve
logging.basicConfig(level="INFO", stream=sys.stdout)
engines = Engines(resolve("lite").bundle, tensorrt, "GPU")
missing = engines.missing()
print(len(missing), flush=True)
input()
engines.build(missing)
assert not engines.missing()
"""


def test_the_second_build_waits_and_uses_the_first(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests/standin"), prepend=":")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    children = [subprocess.Popen([sys.executable, "-c", BUILD], **pipes) for _ in range(2)]
    assert [child.stdout.readline() for child in children] == ["1\n", "1\n"]
    for child in children:
        print(file=child.stdin, flush=True)
    logs = "".join(child.communicate(timeout=120)[0] for child in children)
    assert [child.returncode for child in children] == [0, 0]
    assert logs.count("building the lite engine") == 1
