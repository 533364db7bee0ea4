"""Talking to a camera or a server from a process of its own.

A driver can block for ever, and only a process can be ended then. PyAV holds Python's lock while it connects to an
RTSP server, which would stop every thread. And a thread that takes that lock for each UDP packet falls behind while a
model loads.
"""

from __future__ import annotations

import os
import select
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

_START = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import _main; _main()"


class Child:
    """Runs `work(connection, address)` until `close`, or until this process ends in any way."""

    def __init__(self, work: Callable[[Connection, str], None], address: str) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-c", _START, str(theirs.fileno()), *map(str, sys.path)]
            # A session of its own keeps Ctrl-C from it.
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, pass_fds=[theirs.fileno()], start_new_session=True
            )
        self.connection.send((work, address))  # not among the arguments, where others could read a password

    def close(self) -> None:
        self._process.kill()
        self.connection.close()
        with suppress(subprocess.TimeoutExpired):  # stuck in the kernel
            self._process.communicate(timeout=1)


def _exit_with_parent() -> None:
    select.select([0], [], [])
    os._exit(0)


def _main() -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    connection = Connection(int(sys.argv[1]))
    with suppress(EOFError, ConnectionError):
        work, address = connection.recv()
        work(connection, address)
