"""p2uie demo"""

from pathlib import Path
from typing import Annotated

from typer import Option

from p2uie_edge.atomic import atomic
from p2uie_edge.cli import options
from p2uie_edge.errors import P2uieError
from p2uie_edge.pipelines.plan import make_plan


def main(
    output: Annotated[Path | None, Option("--output", "-o", help="Default: a p2uie-demo.mp4 that is new.")] = None,
    model: options.Model = "lite",
    overwrite: options.Overwrite = False,
) -> None:
    """Show a synthetic dive under lamps, with marine snow: raw, the colour picture and the tracking picture."""
    from p2uie_edge.enhancer import Enhancer
    from p2uie_edge.pipelines.demo import LAMP_LIT_CLIP, write_demo

    if not output:
        output, number = Path("p2uie-demo.mp4"), 1
        while output.exists() and not overwrite:
            number += 1
            output = Path(f"p2uie-demo-{number}.mp4")
    plan = make_plan([LAMP_LIT_CLIP], output, overwrite)
    if not plan.jobs:
        raise P2uieError(plan.failures[0] if plan.failures else f"{plan.done[0].output}: it exists already")
    (job,) = plan.jobs
    with Enhancer(model) as viewing, options.progress_bars() as start_bar, atomic(job.output) as partial:
        job.check_output_unchanged()
        write_demo(partial, viewing, start_bar(job.output.name))
    print("The dive is synthetic: a drawn sea bed under modelled lamps, water, marine snow and noise.")
    print(f"From the left: raw, the colour picture for viewing, and the picture for tracking.\n{job.output.resolve()}")
