"""Where the page is served, and to whom."""

from __future__ import annotations

import os
import re
import secrets
import socket
import sys
from contextlib import suppress
from ipaddress import ip_address

from tornado.netutil import bind_sockets

from p2uie_edge.errors import P2uieError, reason

TOKEN_VARIABLE = "P2UIE_VIEW_TOKEN"
# Any other name could be one that a web site has pointed at this machine. Any port will do, for SSH tunnels.
_LOOPBACK_HOST = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
_SIOCGIFADDR = 0x8915  # Linux's request for an interface's IPv4 address


def _own_addresses() -> list[str]:
    if sys.platform != "linux":
        with suppress(OSError):
            return ["127.0.0.1", *socket.gethostbyname_ex(socket.gethostname())[2]]
        return ["127.0.0.1", socket.gethostname()]
    import fcntl

    addresses = []  # Linux often knows its own name only as loopback, so each interface is asked
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        for _, name in socket.if_nameindex():
            with suppress(OSError):  # it has none
                answer = fcntl.ioctl(probe, _SIOCGIFADDR, name.encode().ljust(40, b"\0"))
                addresses.append(socket.inet_ntoa(answer[20:24]))
    return addresses or ["127.0.0.1"]


def _token() -> str:
    token = os.environ.get(TOKEN_VARIABLE) or secrets.token_urlsafe(16)
    if not re.fullmatch(r"[\w-]{16,}", token, re.ASCII):
        raise P2uieError(f"{TOKEN_VARIABLE} is at least 16 letters, digits, hyphens or underscores")
    return token


class Access:
    """Takes the port at once. Anywhere but on loopback, every viewer needs the token."""

    def __init__(self, host: str, port: int) -> None:
        try:
            self.sockets = bind_sockets(port, host)
        except (OSError, UnicodeError) as error:
            raise P2uieError(
                f"cannot serve the page on {host} port {port} ({reason(error)}): choose another with --host or --port"
            ) from error
        self._addresses = [ip_address(listener.getsockname()[0]) for listener in self.sockets]
        self._port = self.sockets[0].getsockname()[1]
        self._token = None if all(address.is_loopback for address in self._addresses) else _token()

    def close(self) -> None:
        for listener in self.sockets:
            listener.close()

    def links(self) -> list[str]:
        """The first works on this machine."""
        hosts = []
        for address in self._addresses:
            if address.version == 6:
                hosts += [f"[{address}]"] if not address.is_unspecified else ["[::1]", socket.gethostname()]
            else:
                hosts += [str(address)] if not address.is_unspecified else _own_addresses()
        query = f"?token={self._token}" if self._token else ""
        return [f"http://{host}:{self._port}/{query}" for host in hosts]

    def allows(self, host: str, token: bytes) -> bool:
        """`host` is the request's Host header."""
        if self._token:
            return secrets.compare_digest(token, self._token.encode())
        return bool(_LOOPBACK_HOST.fullmatch(host))
