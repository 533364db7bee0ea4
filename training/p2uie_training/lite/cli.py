"""p2uie adapt"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from p2uie_edge.cli import options
from p2uie_training.cli import Overrides


def main(
    footage: Annotated[list[Path], Argument(help="Your photos, videos, bags, or folders of them.")],
    output: Annotated[Path, Option("--output", "-o", help="The new bundle's folder.")],
    teacher: Annotated[str | None, Option(help="Learn from this model's pictures instead, such as paper.")] = None,
    topic: options.Topic = None,
    overrides: Overrides = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Tune lite to your own water, from your footage alone."""
    from p2uie_training.config import load_config
    from p2uie_training.lite.adapt import adapt

    print(*adapt(footage, output, load_config("adapt", overrides or ()), teacher, topic, overwrite), sep="\n")
