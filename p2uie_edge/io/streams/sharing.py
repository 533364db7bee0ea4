"""Giving one picture to several threads."""

from __future__ import annotations

from fractions import Fraction

import av
from av.filter import Graph


class FrameSharer:
    """Makes further frames on the same pixels. Each has its own timestamp, and `make_writable` gives it its own pixels.

    That is FFmpeg's av_frame_ref, which PyAV offers only through a filter graph. Use one instance for each thread.
    """

    def __init__(self) -> None:
        self._layout: tuple[object, ...] = ()

    def __call__(self, frame: av.VideoFrame) -> av.VideoFrame:
        layout = frame.width, frame.height, frame.format.name
        if layout != self._layout:
            self._graph, self._layout = Graph(), layout
            source = self._graph.add_buffer(None, frame.width, frame.height, frame.format, time_base=Fraction(1))
            self._graph.link_nodes(source, self._graph.add("buffersink")).configure()
        self._graph.vpush(frame)
        return self._graph.vpull()
