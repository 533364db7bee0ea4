"""p2uie build"""

from typing import Annotated

from typer import Argument

from p2uie_edge.errors import P2uieError


def main(bundle: Annotated[str, Argument(help="A bundle's folder, or lite.")]) -> None:
    """Build a bundle's TensorRT engines, and check them against its reference outputs."""
    from p2uie_edge.backends.tensorrt import import_tensorrt
    from p2uie_edge.backends.tensorrt.cuda import Gpu
    from p2uie_edge.backends.tensorrt.engines import Engines
    from p2uie_edge.backends.tensorrt.runner import open_engines
    from p2uie_edge.models.resolve import resolve

    source = resolve(bundle).bundle
    if not source:
        raise P2uieError(f"{bundle}: this is a checkpoint; make a bundle of it with `p2uie export`")
    trt = import_tensorrt()
    try:
        gpu_name = Gpu().name
    except P2uieError as error:
        if trt.__name__ != "tensorrt_rtx":  # which alone can build with no GPU
            raise
        engines = Engines(source, trt, "no GPU")
        engines.build(engines.missing())
        print(f"The bundle builds, but its engines were not run: {error}. They are in {engines.folder}")
        return
    open_engines(source, build=True).close()
    print(f"The engines are built and checked, in {Engines(source, trt, gpu_name).folder}")
