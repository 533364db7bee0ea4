"""What all viewers share: one live session, its settings, and its recording. It knows nothing of the web."""

from __future__ import annotations

import logging
import shlex
import threading
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from typing import Any

from p2uie_edge.controls import LIMITS
from p2uie_edge.enhancer import Enhancer
from p2uie_edge.errors import P2uieError
from p2uie_edge.failsafe import FailsafeEnhancer
from p2uie_edge.io.playback import Playback
from p2uie_edge.io.streams.outputs import Recording
from p2uie_edge.io.video.pixels import as_yuv
from p2uie_edge.pipelines.live import LiveSession, Pictures
from p2uie_edge.view.folder import Folder
from p2uie_edge.view.jpeg import encode_jpeg
from p2uie_edge.view.settings import SharedControls

SNAPSHOT_QUALITY = 95
OLDEST_SNAPSHOT = 2.0  # seconds; an older live frame would be filed under a time that it does not show
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arguments:
    """The command line without the settings, safe to show."""

    source: str | None
    picture: list[str]  # options that `enhance` takes too
    station: list[str]
    redacted: bool  # whether part of an address is left out


class Station(ExitStack):
    """Use it as a context manager. `snapshot` and `record` wait for the disk, and are for one thread at a time."""

    def __init__(
        self, session: LiveSession, settings: SharedControls, folder: Folder, arguments: Arguments, bitrate: int | None
    ) -> None:
        super().__init__()
        self.session, self.settings, self._folder, self._arguments = session, settings, folder, arguments
        self.playback = session.source if isinstance(session.source, Playback) else None
        self._bitrate, self._free = bitrate, folder.free_bytes()
        self._recording: Recording | None = None
        self._recording_since = 0.0
        self._tracker: FailsafeEnhancer | None = None
        self._applied: tuple[object, ...] = ()
        self.apply_settings()
        threading.Thread(target=self._watch_disk, name="p2uie-disk", daemon=True).start()

    def _watch_disk(self) -> None:
        """On a thread of its own, since a network drive can hang."""
        while not self.session.source.stopped.wait(1):
            self._free = self._folder.free_bytes()

    def tracker(self) -> FailsafeEnhancer | None:
        """Makes the tracking picture, for viewers only. The first call starts to load it, and it is None until then."""
        if not self._tracker:
            self._tracker = self.enter_context(FailsafeEnhancer(lambda: Enhancer(purpose="tracking"), video=True))
        return self._tracker if self._tracker.enhancer else None

    def change(self, changes: Any) -> None:
        self.settings = self.settings.changed(changes)
        self.apply_settings()

    def apply_settings(self) -> None:
        """Call it often, since some take effect only when something has loaded."""
        failsafe = self.session.enhancer
        failsafe.controls, failsafe.enabled = self.settings, self.settings.enabled
        applied = failsafe.usable_controls(), failsafe.load_finished.is_set()
        if applied != self._applied and self.playback:
            self.playback.repeat()
        self._applied = applied

    def snapshot(self, pictures: Pictures | None) -> str:
        if not pictures or (not self.playback and time.monotonic() - pictures.arrived > OLDEST_SNAPSHOT):
            raise P2uieError("there is no picture to save")
        path = self._folder.save_snapshot(encode_jpeg(as_yuv(pictures.enhanced), SNAPSHOT_QUALITY))
        log.info("Saved %s", path)
        return f"Saved {path.name}"

    def record(self, on: bool) -> str:
        if on and not self._recording:
            recording = self._folder.new_recording(self._bitrate)
            self.session.add(recording)
            self._recording_since, self._recording = time.monotonic(), recording
            log.info("Recording to %s", recording.name)
        elif not on and self._recording:
            recording, self._recording = self._recording, None
            result = self.session.remove(recording)
            if result.problem or not result.written:
                raise P2uieError(f"{result.name}: {result.problem or 'no frame came, so nothing was saved'}")
            return f"Saved {' and '.join(path.name for path in result.paths)}"
        return "Recording" if on else "Not recording"

    def status(self) -> dict[str, Any]:
        status, playback, arguments = self.session.status(), self.playback, self._arguments
        enhancers = {"Not enhanced": self.session.enhancer, "No tracking picture": self._tracker}
        warnings = [
            f"{loss}: {enhancer.problem}"
            for loss, enhancer in enhancers.items()
            if enhancer and enhancer.load_finished.is_set() and enhancer.problem
        ]
        if playback and playback.damage:
            warnings.append(f"{playback.name}: {playback.damage}")
        preparing = ""
        if not self.session.enhancer.load_finished.is_set():
            preparing = "Not enhanced yet: the model is loading"
        elif self.session.enhancer.usable_controls() != self.settings:
            preparing = "Preparing snow removal"
        picture = [*filter(None, [arguments.source]), *arguments.picture, *self.settings.options()]
        return {
            "source": self.session.source.name,
            "problem": status.problem,
            "silence": status.since_frame,
            "dropped": status.dropped,
            "settings": asdict(self.settings),
            "limits": LIMITS,
            "preparing": preparing,
            "warnings": warnings,
            "outputs": [
                {"name": output.name, "problem": output.problem, "is_file": output.kind != "relay"}
                for output in status.outputs
            ],
            "recording": time.monotonic() - self._recording_since if self._recording else None,
            "folder": str(self._folder.path),
            "free": self._free,
            "playback": playback
            and {name: getattr(playback, name) for name in ("position", "duration", "paused", "seeking")},
            "command": shlex.join(["p2uie", "view", *picture, *arguments.station]),
            "batch_command": playback and arguments.source and shlex.join(["p2uie", "enhance", *picture]),
            "redacted": arguments.redacted,
        }
