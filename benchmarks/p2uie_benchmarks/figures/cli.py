"""p2uie figures"""

import json
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Annotated

import typer

from p2uie_benchmarks.figures import daylight, simulated, slam, surveys
from p2uie_benchmarks.figures.dives import Dives
from p2uie_benchmarks.figures.methods import Figures, methods
from p2uie_benchmarks.quality.report import number
from p2uie_benchmarks.speed.rows import aligned
from p2uie_edge import P2uieError
from p2uie_edge.atomic import atomic
from p2uie_edge.cli import options

ON_REAL_FOOTAGE = {
    "clips": daylight.clips, "water": daylight.water, "charts": daylight.charts, "lamps": daylight.lamps,
    "air": daylight.air, "pairs": daylight.pairs, "surveys": surveys.surveys,
}  # fmt: skip
WITH_DIVES = {
    "likeness": simulated.likeness,
    "movers": simulated.movers,
    "matches": simulated.matches,
    "slam": slam.slam,
}
GROUPS = [*ON_REAL_FOOTAGE, "consistent", *WITH_DIVES]
FOR_TRACKERS = "matches", "slam"
CAVEAT = (
    "These figures are from the tuning set. Nothing was trained on it, but settings were chosen by it, so expect\n"
    "less elsewhere. likeness, mover_*, matches_* and slam_simulated, with its six dives, are simulated."
)


def _measure(group: str, model: str, baselines: bool, dives: Dives) -> dict[str, Figures]:
    """By method."""
    if group == "consistent":
        return {model: surveys.consistent(model, dives.dev)}
    compared = methods(model, group in FOR_TRACKERS, baselines)
    if group in WITH_DIVES:
        return {name: WITH_DIVES[group](method, dives) for name, method in compared.items()}
    return {name: ON_REAL_FOOTAGE[group](method, dives.dev) for name, method in compared.items()}


def main(
    dev: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="The tuning set: DATA/dev.")],
    only: Annotated[
        str,
        typer.Option(
            help=f"Any of {', '.join(GROUPS)}, with commas between. Default: all but slam.", show_default=False
        ),
    ] = ",".join(GROUPS[:-1]),
    model: options.Model = "lite",
    baselines: Annotated[bool, typer.Option(help="Measure raw frames and CLAHE too.")] = True,
    json_file: Annotated[Path | None, typer.Option("--json", help="Also write the figures here.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Measure every quality figure that the README and the model cards give."""
    groups, figures = only.split(","), defaultdict[str, Figures](dict)
    if unknown := set(groups) - set(GROUPS):
        raise P2uieError(f"{unknown.pop()}: --only takes any of {', '.join(GROUPS)}")
    if "slam" in groups:
        slam.check_installed()
    if json_file:
        options.check_new(json_file, ".json", overwrite)
    print(CAVEAT, flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        for group in groups:
            found = _measure(group, model, baselines, Dives(dev, Path(scratch)))
            rows = [[name, *(number(each[name]) for each in found.values())] for name in found[model]]
            print(f"\n{aligned([[f'{group}:', *found], *rows])}", flush=True)
            for method, each in found.items():
                figures[method] |= {name: float(value) for name, value in each.items()}
    if json_file:
        with atomic(json_file) as partial:
            partial.write_text(json.dumps({"note": CAVEAT, "figures": figures}, indent=2) + "\n")
