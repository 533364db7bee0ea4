"""slow_model.py LOAD_SECONDS RUN_SECONDS PROGRAM...: runs a Python program whose real model takes that much longer."""

import runpy
import sys
import time

import p2uie_edge.enhancer

load_seconds, run_seconds = map(float, sys.argv[1:3])
open_runner = p2uie_edge.enhancer.open_runner


def open_slowly(*arguments, **options):
    time.sleep(load_seconds)
    runner = open_runner(*arguments, **options)
    run = runner.run
    runner.run = lambda image: time.sleep(run_seconds) or run(image)
    return runner


p2uie_edge.enhancer.open_runner = open_slowly
sys.argv = sys.argv[3:]
runpy.run_path(sys.argv[0], run_name="__main__")
