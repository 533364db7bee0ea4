"""Reading a camera's address, and showing it without its secrets.

Cameras take passwords before the host, in the path and in the query, often unescaped, and some use the whole path as a
token. So nothing is searched for and removed: only the scheme, host and port are kept, and only where they are certain.
"""

from __future__ import annotations

import re
from contextlib import suppress
from urllib.parse import urlsplit

from p2uie_edge.errors import P2uieError

RTP_SCHEMES = "rtp://", "udp://", "udp265://"
_SCHEME = re.compile(r"\s*[\"']?([a-z][a-z0-9+.-]+):/+", re.IGNORECASE)
_NUMERIC_HOST = r"(?:\d{1,3}(?:\.\d{1,3}){3}|\[[0-9a-f]*:[0-9a-f:.]+\]|localhost)"
_PORT = r"(?::\d{1,5})?"
_SIGNS_OF_AN_ADDRESS = re.compile(
    rf":/|:.*@|@{_NUMERIC_HOST}|^{_NUMERIC_HOST}[:/]|^[\w.-]+:\d+/|^[^/.~].*(?:[=?]|@[\w.-]+[:/])",
    re.IGNORECASE | re.DOTALL,
)


def redact_url(address: str) -> str:
    """As in rtsp://192.168.2.2:8554/..., where the dots stand for what is left out. A file's path comes back whole."""
    if address.startswith("/dev/"):
        return address.partition("?")[0]
    scheme = _SCHEME.match(address)
    if not scheme and not _SIGNS_OF_AN_ADDRESS.search(address):
        return address
    prefix, rest = (f"{scheme[1]}://", address[scheme.end() :]) if scheme else ("", address)
    patterns = [
        rf"(?:.*@)?({_NUMERIC_HOST}{_PORT})([/?#].*)?",
        # A name could be a piece of a password, unless a path follows it and no later @ offers another host.
        rf"(?:[^/?#]*@)?([\w.-]+{_PORT})(/[^@]*)",
    ]
    if prefix.lower() in RTP_SCHEMES:  # these have no password, and may leave out the host
        patterns.append(rf"([\w.-]*{_PORT})(\?[^@]*)?")
    for pattern in patterns:
        if match := re.fullmatch(pattern, rest, re.IGNORECASE | re.DOTALL):
            return prefix + match[1] + ("/..." if match[2] else "")
    return prefix + "..."


def is_rtp(address: str) -> bool:
    return address.startswith(RTP_SCHEMES)


def endpoint(address: str) -> tuple[str, int]:
    """The host, which may be empty, and the port of an RTP address."""
    with suppress(ValueError):
        url = urlsplit(address)
        if url.port:
            return url.hostname or "", url.port
    raise P2uieError(f"{redact_url(address)}: an RTP address has a port, as in rtp://192.168.2.1:5600")
