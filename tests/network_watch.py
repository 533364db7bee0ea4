"""Runs a command as a new user would, in a private network, and sees whether it tries to reach anything."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from helpers import P2UIE, isolated, need


def watch(command, env=None, **options):
    """Its output, its system calls to internet addresses (name look-ups too), and the files left in its home."""
    need(shutil.which("strace"), "strace is not installed")
    # Each of these would switch telemetry or downloads off on the product's behalf.
    opt_outs = "CI", "DO_NOT_TRACK", "DISABLE_TELEMETRY", "HF_", "ORT_", "XDG_", "GITHUB_ACTIONS"
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(opt_outs)}
    with tempfile.TemporaryDirectory() as home, tempfile.NamedTemporaryFile("r") as log:
        strace = "strace", "-f", "--seccomp-bpf", "-o", log.name, "-e", "trace=connect,sendto,sendmsg,sendmmsg"
        result = subprocess.run(
            isolated([*strace, *command], 900),
            env=inherited | {"HOME": home} | (env or {}),
            capture_output=True,
            text=True,
            **options,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        attempts = [line for line in log if "AF_INET" in line]
        return (
            result.stdout,
            attempts,
            [str(path.relative_to(home)) for path in Path(home).rglob("*") if path.is_file()],
        )


def p2uie_in_private(*arguments, **options):
    """Returns the output of a run that must try no connection, and leave no telemetry id or anything else at home."""
    output, attempts, files = watch([*P2UIE, *arguments], **options)
    assert (attempts, files) == ([], [])
    return output
