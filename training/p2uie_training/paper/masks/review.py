"""A static page that shows every mask beside its frame."""

from __future__ import annotations

from html import escape
from pathlib import Path

from p2uie_edge.atomic import atomic
from p2uie_training.paper.masks import manifest

PAGE = "review.html"
_HEAD = f"""<!doctype html>
<meta charset="utf-8">
<title>Masks</title>
<style>
body {{ font: 15px system-ui, sans-serif; margin: 2em }}
figure {{ margin: 1em 0 }}
img {{ width: 24%; vertical-align: top }}
span {{ display: inline-grid; width: 24%; vertical-align: top }}
span img {{ grid-area: 1 / 1; width: 100% }}
span img + img {{ opacity: 0.5 }}
</style>
<h1>Masks</h1>
<p>Each row: the frame, its mask (white is open water), the background's target and the foreground's.
To change what is trained on, edit the frame's line in {manifest.MANIFEST}.</p>
"""


def write_review(folder: Path) -> None:
    uses, parts = manifest.read(folder), [_HEAD]
    for use in manifest.USES:
        names = [name for name in uses if uses[name] == use]
        parts.append(f"<h2>{use} ({len(names)})</h2>")
        for name in names:
            frame, color, haze, mask = (
                f'<img loading="lazy" alt="{kind}" src="{escape(manifest.picture(Path(), kind, name).as_posix())}">'
                for kind in manifest.PICTURES
            )
            parts.append(
                f"<figure>{frame} <span>{frame}{mask}</span> {color} {haze}"
                f"<figcaption>{escape(name)}</figcaption></figure>"
            )
    with atomic(folder / PAGE) as partial:
        partial.write_text("\n".join(parts), encoding="utf-8")
