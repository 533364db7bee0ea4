"""What the command line prints, and what it never does."""

import subprocess
import sys

import pytest
from helpers import p2uie

SECRET = "Tiger'\\7@Lily"
RTSP, HTTP = (f"{scheme}://admin:{SECRET}@127.0.0.1:9/video" for scheme in ("rtsp", "http"))


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["enhance", HTTP, "-o", "a.mkv"], 1, "a live source starts with rtsp://"),
        (["enhance", RTSP.replace("://", ":/"), "-o", "a.mkv"], 1, "a live source starts with rtsp://"),
        (["enhance", RTSP.replace("://", "//"), "-o", "a.mkv"], 1, "127.0.0.1"),
        (["enhance", f"127.0.0.1/user=admin&password={SECRET}"], 1, "no such file"),
        (["enhance", "a.jpg", RTSP, "-o", "out"], 1, "the only input"),
        (["enhance", RTSP], 1, "needs an output"),
        (["enhance", RTSP, "-o", "a.mkv", "--consistent"], 1, "not for a live source"),
        (["enhance", "a.jpg", "-o", HTTP], 1, "an output is a file"),
        (["enhance", "a.jpg", f"-o{RTSP}"], 1, "only a live source"),
        (["enhance", "a.jpg", f"--strength={RTSP}"], 2, "--strength"),
        (["enhance", "a.jpg", "--balance", RTSP], 1, "not a saved colour balance"),
        (["demo", RTSP], 2, "extra argument"),
        ([RTSP], 2, "no such command"),
    ],
)
def test_no_message_holds_a_password(tmp_path, arguments, code, message):
    result = p2uie(*arguments, code=code, cwd=tmp_path)
    assert message in result.stderr
    assert not any(part in result.stdout + result.stderr for part in ("Tiger", "Lily"))
    assert not list(tmp_path.iterdir())


def test_only_our_own_warnings_are_shown():
    code = """
import logging, warnings
from p2uie_edge.cli import console
console.set_up([])
warnings.simplefilter("always")
warnings.warn("theirs")
logging.getLogger("tifffile").warning("theirs")
logging.getLogger("p2uie_edge.io").warning("ours")
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr == "ours\n"
