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
    from p2uie_training.lite.adapt.adapt import adapt

    verdict, sheet = adapt(footage, output, load_config("adapt", overrides or ()), teacher, topic, overwrite)
    print(f"{'On held-out frames':<26}{'shipped':>10}{'adapted':>10}")
    for name, (before, after) in verdict.figures.items():
        print(f"  {name:<24}{before:>10.1f}{after:>10.1f}")
    print(f"Raw, shipped and adapted, side by side: {sheet}")
    if verdict.worse:
        print(f"The adapted model is WORSE than the shipped one: {'; '.join(verdict.worse)}. It is in {output}")
    else:
        print(f"The adapted model is closer to its target, and no worse otherwise. Use it with --model {output}")
