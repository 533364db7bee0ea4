"""A Scene for each eye. The tracking picture and snow removal can share them, and a frame is then added only once."""

from __future__ import annotations

from typing import TYPE_CHECKING

from p2uie_edge.frames import Luma
from p2uie_edge.threads import Bands

if TYPE_CHECKING:  # loaded on first use, since start-up is most of a single photo's time
    from p2uie_edge.temporal.scene import Scene


class Scenes:
    """For one thread. A `reader` is whatever makes a picture from them."""

    def __init__(self) -> None:
        self._scenes: dict[int, Scene] = {}
        self._latest: dict[int, tuple[float | None, set[object]]] = {}  # its timestamp, and who has had it

    def including(self, luma: Luma, timestamp: float | None, eye: int, reader: object, bands: Bands) -> Scene:
        """The eye's Scene with this frame in it. Another reader may have added the frame already."""
        from p2uie_edge.temporal.scene import Scene

        latest, readers = self._latest.get(eye, (None, {reader}))
        if timestamp != latest or reader in readers:
            if eye not in self._scenes:
                self._scenes[eye] = Scene(bands)
            self._scenes[eye].add(luma, timestamp)
            readers = set()
        self._latest[eye] = timestamp, readers | {reader}
        return self._scenes[eye]

    def reset(self, reader: object) -> None:
        """A reader that is not using them leaves them to the others."""
        if any(reader in readers for _, readers in self._latest.values()):
            self._scenes.clear()
            self._latest.clear()
