"""What reaches the terminal: our own messages, any file's name, and no camera's password."""

from __future__ import annotations

import io
import logging
import os
import re
import sys
from pathlib import Path
from typing import Any, TextIO

from p2uie_edge.io.addresses import redact_url


class _Messages(logging.Handler):
    """Progress goes to standard output, so that standard error holds nothing but problems."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.name.startswith(("p2uie_", "py.warnings")):  # not the logs of libraries
            print(self.format(record), file=sys.stderr if record.levelno > logging.INFO else sys.stdout, flush=True)


class _Redacting:
    """A stream that replaces addresses, so that no message has to remember to: the option parser's, for one."""

    def __init__(self, stream: TextIO, replacements: dict[str, str]) -> None:
        self._stream, self._replacements = stream, replacements
        self._pattern = re.compile("|".join(map(re.escape, sorted(replacements, key=len, reverse=True))))

    def write(self, text: str) -> int:
        return self._stream.write(self._pattern.sub(lambda match: self._replacements[match[0]], text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _redactions(arguments: list[str]) -> dict[str, str]:
    """Each way that a message can spell an address among `arguments`, with what to show in its place."""
    redactions: dict[str, str] = {}
    for argument in arguments:
        value = re.sub(r"^(--[\w-]+=|-\w)", "", argument, count=1)  # as in --output=VALUE and -oVALUE
        could_hold_secret = re.search(r":/|[@?&]|:.*=|:\d+/.", value) and not os.path.lexists(value)
        if could_hold_secret and (shown := redact_url(value)) != value:
            for spelling in value, str(Path(value)):
                redactions |= {spelling: shown, repr(spelling)[1:-1]: shown}
    return redactions


def set_up(arguments: list[str]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name need not be UTF-8
    if redactions := _redactions(arguments):
        sys.stdout, sys.stderr = _Redacting(sys.stdout, redactions), _Redacting(sys.stderr, redactions)
    logging.basicConfig(format="%(message)s", handlers=[_Messages()])
    for package in "p2uie_edge", "p2uie_export", "p2uie_training", "p2uie_benchmarks":
        logging.getLogger(package).setLevel(logging.INFO)
    logging.captureWarnings(True)  # a filter would not do, since libraries add their own in front of it
    logging.getLogger("py.warnings").disabled = not sys.warnoptions  # PYTHONWARNINGS=default shows them
