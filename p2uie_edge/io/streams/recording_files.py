"""The files of one recording."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

import av
from av.container import OutputContainer

from p2uie_edge.atomic import exclusive
from p2uie_edge.errors import P2uieError
from p2uie_edge.io.addresses import redact_url
from p2uie_edge.io.files import is_live, suffix
from p2uie_edge.io.video import CONTAINERS

# Written in whole fragments, with no buffer, so that it plays up to a kill.
_FRAGMENTED = {
    "movflags": "+empty_moov+default_base_moof", "frag_duration": "500000", "cluster_time_limit": "500",
    "flush_packets": "1",
}  # fmt: skip


class RecordingFiles:
    """The name is claimed at once, against other runs, and held until `close`.

    A file is never opened twice. After a failure, dive.mkv goes on in dive-2.mkv or the next name that is free.
    """

    def __init__(self, name: str, overwrite: bool) -> None:
        self.name, self._overwrite = name, overwrite
        if CONTAINERS.get(suffix(Path(name))) in (None, "avi") or "://" in name or is_live(name):
            choices = "rtp://HOST:PORT or rtsp://..., or is recorded as .mp4, .mov, .mkv or .ts"
            raise P2uieError(f"{redact_url(name)}: a live source goes to {choices}")
        self.suffix, self._name_is_used = suffix(Path(name)), False
        self.paths: list[Path] = []  # of the files so far
        with ExitStack() as claim:
            self._path = claim.enter_context(exclusive(Path(name)))
            self._check_path()
            self._claim = claim.pop_all()

    def _check_path(self) -> None:
        if self._path.is_dir():
            raise P2uieError(f"{self.name}: it is a folder, and a recording is a file")
        if self._path.exists() and not self._overwrite:
            raise P2uieError(f"{self.name}: it exists already; --overwrite replaces it")

    def _create(self, ending: str, claims: ExitStack) -> Path:
        if not self._name_is_used and ending == self.suffix:
            self._name_is_used = True
            self._check_path()  # another program may have written it while we waited for the camera
            self._path.touch(exist_ok=self._overwrite)
            return self._path
        for number in count(2):
            path = self._path.with_name(f"{self._path.stem}-{number}{ending}")
            with suppress(P2uieError, FileExistsError), ExitStack() as claim:
                if not path.is_symlink() and not path.exists():
                    claim.enter_context(exclusive(path)).touch(exist_ok=False)
                    claims.push(claim.pop_all())
                    return path
        raise AssertionError("count() has no end")

    @contextmanager
    def next_file(self, ending: str | None = None) -> Iterator[OutputContainer]:
        ending = ending or self.suffix
        with ExitStack() as claims:
            path = self._create(ending, claims)
            self.paths.append(path)
            try:
                with av.open(str(path), "w", CONTAINERS[ending], container_options=_FRAGMENTED) as container:
                    yield container
            finally:
                with suppress(OSError):
                    if path.is_file() and not path.stat().st_size:  # as on a disk that is still full
                        path.unlink()
                        self.paths.pop()
                        self._name_is_used &= path != self._path

    def close(self) -> None:
        self._claim.close()
