"""p2uie masks"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from p2uie_edge.cli.options import Topic
from p2uie_training.cli import Overrides


def main(
    footage: Annotated[list[Path], Argument(help="Underwater photos, videos, bags, or folders of them.")],
    output: Annotated[Path, Option("--output", "-o", help="The mask folder. A rerun adds what is missing.")],
    color: Annotated[str | None, Option(help="Stage I's model, as RUN/color/model. Default: a formula.")] = None,
    haze: Annotated[str | None, Option(help="Stage II's model, as RUN/haze/model. Default: a formula.")] = None,
    config: Annotated[
        str | None, Option(help="Its `masks` section names the models to download, as lite's does.")
    ] = None,
    overrides: Overrides = None,
    topic: Topic = None,
) -> None:
    """Mask open water in unlabelled footage, and sort the masks for stage III."""
    from p2uie_training.config import load_config
    from p2uie_training.paper.masks.make import make_masks
    from p2uie_training.paper.masks.manifest import MANIFEST, USES
    from p2uie_training.paper.masks.review import PAGE

    counts = make_masks(footage, output, load_config(config, overrides or ()).masks, color, haze, topic)
    print(f"{counts.total()} frames: {', '.join(f'{counts[use]} {use}' for use in USES)}.")
    print(f"Look at {output / PAGE}, and overrule any in {output / MANIFEST}")
