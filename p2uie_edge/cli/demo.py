"""p2uie demo"""

from pathlib import Path
from typing import Annotated

from typer import Option

from p2uie_edge.cli import enhance, options
from p2uie_edge.io.files import DEMO_CLIP


def main(
    output: Annotated[Path | None, Option("--output", "-o", help="Default: a p2uie-demo.mp4 that is new.")] = None,
    model: options.Model = "lite",
    overwrite: options.Overwrite = False,
) -> None:
    """Enhance a short bundled clip. It is synthetic: a photo with depth, put under this project's water model."""
    if not output:
        output, number = Path("p2uie-demo.mp4"), 1
        while output.exists() and not overwrite:
            number += 1
            output = Path(f"p2uie-demo-{number}.mp4")
    enhance.main([str(DEMO_CLIP)], [str(output)], model, compare=True, overwrite=overwrite)
    print(f"The clip is synthetic. Before is on the left and after on the right: {output.resolve()}")
