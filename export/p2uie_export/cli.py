"""p2uie export"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from p2uie_edge.cli import options


def main(
    model: Annotated[str, Argument(help="lite, mini, paper, or the folder of a checkpoint.")],
    output: Annotated[Path, Option("--output", "-o", help="The bundle's folder.")],
    precision: Annotated[str, Option(help="fp32, fp16 or int8.")] = "fp16",
    size: options.Size = None,
    calibrate: Annotated[list[Path] | None, Option(help="Your own photos, videos or bags. int8 needs them.")] = None,
    topic: options.Topic = None,
    samples: Annotated[int, Option(min=1, max=1024, help="How many frames to calibrate on.")] = 16,
    vae: Annotated[str | None, Option(help="Another autoencoder, such as madebyollin/taesd.")] = None,
    target: Annotated[str, Option(help="Whose form of int8 to write: tensorrt, or cpu for ONNX Runtime.")] = "tensorrt",
    overwrite: options.Overwrite = False,
) -> None:
    """Export a model to a bundle of ONNX files, and check it against torch."""
    from p2uie_export.export import export

    bundle = export(
        model, output, precision, target=target, size=options.parse_size(size), calibrate=calibrate or (),
        topic=topic, samples=samples, vae=vae, overwrite=overwrite,
    )  # fmt: skip
    print(f"Wrote {output}: {bundle.precision}, {bundle.width}x{bundle.height}, {bundle.psnr} dB against torch")
