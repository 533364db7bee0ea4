"""The `p2uie` command. Each subcommand's module is loaded only when it is called."""

from __future__ import annotations

import gc
import signal
import sys
from importlib import import_module

from p2uie_edge import __version__
from p2uie_edge.cli import console
from p2uie_edge.errors import P2uieError, extra, reason

# Name: the module that holds `main`, the extra that it needs, and its line in the help.
COMMANDS = {
    "enhance": ("p2uie_edge.cli.enhance", "", "Enhance photos, folders, videos, bags and live streams."),
    "view": ("p2uie_edge.cli.view", "", "See, tune, relay and record a camera, a video or a bag, in a browser."),
    "demo": ("p2uie_edge.cli.demo", "", "Show a synthetic dive: raw, for viewing and for tracking."),
    "export": ("p2uie_export.cli", "export", "Export a model to an ONNX bundle."),
    "build": ("p2uie_edge.cli.build", "", "Build a bundle's TensorRT engines, on the device that will run them."),
    "doctor": ("p2uie_edge.cli.doctor", "", "Say what is installed, what will be used, and how to fix the rest."),
    "train": ("p2uie_training.cli", "training", "Train a model."),
    "masks": ("p2uie_training.paper.masks.cli", "training", "Mask open water in unlabelled footage, for stage III."),
    "adapt": ("p2uie_training.lite.cli", "training", "Tune lite to your own water."),
    "bench": ("p2uie_benchmarks.speed.cli", "benchmarks", "Time every interface beside its baseline."),
    "evaluate": (
        "p2uie_benchmarks.quality.cli",
        "benchmarks",
        "Say which picture to feed a tracker on your dive.",
    ),
    "figures": ("p2uie_benchmarks.figures.cli", "benchmarks", "Measure the manual's quality figures again."),
}


def _usage() -> str:
    lines = [f"  {name:<9} {summary}" for name, (_, _, summary) in COMMANDS.items()]
    return "\n".join(["Usage: p2uie COMMAND [ARGS]...", "", *lines, "", "`p2uie COMMAND --help` says more."])


def _run(name: str, arguments: list[str]) -> None:
    import typer

    module, needs, _ = COMMANDS[name]
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    with extra(needs, f"p2uie {name}"):
        app.command()(import_module(module).main)
        app(arguments, prog_name=f"p2uie {name}")


def main() -> None:
    console.set_up(sys.argv[1:])
    name, *arguments = sys.argv[1:] or ["--help"]
    if name in ("-h", "--help", "--version"):
        return print(f"p2uie-edge {__version__}" if name == "--version" else _usage())
    if name not in COMMANDS:
        print(f"p2uie: no such command: {name}\n\n{_usage()}", file=sys.stderr)
        sys.exit(2)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a kill cleans up as Ctrl-C does
    gc.set_threshold(50_000)  # by default, collecting during numba's import takes a tenth of a second
    try:
        _run(name, arguments)
    except P2uieError as error:
        sys.exit(f"p2uie: {error}")
    except OSError as error:
        sys.exit(f"p2uie: {error.filename}: {reason(error)}" if error.filename else f"p2uie: {reason(error)}")
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()  # collecting garbage at exit would take a third of a second
