"""p2uie train"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Overrides = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Overrides one config value.")]


def main(
    stage: Annotated[str, Argument(help="color, haze, final, all, or distil for mini's autoencoder.")],
    config: Annotated[str, Option(help="paper, mini, lite, smoke, smoke-diffusion, or a YAML file.")],
    data: Annotated[Path, Option(help="The folder of training photos.")],
    output: Annotated[Path, Option("--output", "-o", help="The run's folder. A stopped run is resumed.")],
    masks: Annotated[Path | None, Option(help="What `p2uie masks` wrote. Default: made in RUN/masks.")] = None,
    overrides: Overrides = None,
) -> None:
    """Train a model. RUN/model is what `enhance --model` and `export` take."""
    from p2uie_training.config import load_config
    from p2uie_training.run import train

    print(f"The model is in {train(load_config(config, overrides or ()), stage, data, output, masks)}")
