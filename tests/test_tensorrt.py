"""The runner against the stand-in, and the stand-in against the real libraries' interfaces."""

import importlib
import json
import logging
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from helpers import ROOT, dive, need, p2uie

from p2uie_edge import Enhancer, P2uieError
from p2uie_edge.models import LITE
from p2uie_edge.models.bundle import sha256

STANDIN = ROOT / "tests/standin"


def _ours():
    return [name for name in sys.modules if name.split(".")[0] in ("cuda", "tensorrt")]


@pytest.fixture
def driver(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "p2uie_edge")
    for name in _ours():
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.syspath_prepend(STANDIN)
    monkeypatch.setenv("PYTHONPATH", str(STANDIN), prepend=os.pathsep)
    yield importlib.import_module("cuda.bindings.driver")
    for name in _ours():
        del sys.modules[name]


def engines(tmp_path):
    return sorted(tmp_path.glob(".cache/p2uie/engines/*/*/*.engine"))


def test_engines_run_as_one_graph_from_any_thread_and_free_everything(driver, bundle, caplog):
    enhancer, plain = Enhancer(bundle, render="direct"), Enhancer(bundle, "onnx", render="direct")
    assert enhancer.backend == "tensorrt"
    assert "runs on the tensorrt backend" in caplog.text
    assert [driver.calls.count(name) for name in ("cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync")] == [
        2,
        2,
    ]  # warm-up, capture
    del driver.calls[1:]
    with ThreadPoolExecutor(2) as pool:
        outputs = list(pool.map(enhancer, [dive(), dive(index=60)]))
    assert np.array_equal(outputs, [plain(dive()), plain(dive(index=60))])
    assert set(driver.calls[1:]) == {"cuCtxSetCurrent", "cuGraphLaunch", "cuEventRecord", "cuEventSynchronize"}
    enhancer.close()
    assert not driver.live
    assert not driver.contexts


def with_output_names(bundle, folder, names):
    """A copy of `bundle`, in which the outputs of each graph in `names` are renamed."""
    manifest = json.loads((shutil.copytree(bundle, folder) / "model.json").read_text())
    for file, outputs in names.items():
        model = onnx.load(folder / file)
        new = {value.name: name for value, name in zip(model.graph.output, outputs, strict=True)}
        new = {name: f"{name}_inner" for name in outputs} | new  # an inner tensor may have one of those names
        for node in model.graph.node:
            for tensors in node.input, node.output:
                tensors[:] = [new.get(name, name) for name in tensors]
        for value in model.graph.output:
            value.name = new[value.name]
        onnx.save(model, folder / file)
        manifest["hashes"][file] = sha256(folder / file)
    (folder / "model.json").write_text(json.dumps(manifest))
    return folder


@pytest.mark.parametrize("kind", ["lite", "diffusion"])
def test_bundles_with_the_first_releases_names_give_the_same_picture(driver, bundle, tmp_path, kind):
    if kind == "lite":
        named = with_output_names(LITE, tmp_path / "named", {"lite.onnx": ["matrix", "grid"]})
        released = {"lite.onnx": ["add_43", "cat_7"]}
    else:
        named, released = (
            bundle,
            {"encoder.onnx": ["mul_1"], "unet.onnx": ["conv2d_24.float"], "decoder.onnx": ["clamp"]},
        )
    old, wanted = with_output_names(named, tmp_path / "old", released), Enhancer(named, "onnx")(dive())
    assert not np.array_equal(wanted, dive())
    for folder, backend in (old, "onnx"), (old, "tensorrt"), (named, "tensorrt"):
        assert np.array_equal(Enhancer(folder, backend)(dive()), wanted)


def test_lite_takes_the_gpu_only_once_its_engine_is_built(driver):
    before = Enhancer()
    assert "built and checked" in p2uie("build", "lite").stdout
    after = Enhancer()
    assert (before.backend, after.backend) == ("onnx", "tensorrt")
    assert np.array_equal(before(dive()), after(dive()))


@pytest.mark.parametrize("change", ["nothing", "truncated", "STANDIN_GPU", "STANDIN_DRIVER", "version"])
def test_only_a_stale_or_truncated_engine_is_rebuilt(driver, tmp_path, monkeypatch, caplog, change):
    Enhancer(backend="tensorrt")
    if change == "truncated":
        os.truncate(engines(tmp_path)[0], 5000)
    monkeypatch.setenv(change, "b")
    monkeypatch.setattr("tensorrt.__version__", "10.13.0" if change == "version" else "10.3.0")
    if change != "nothing":
        with pytest.raises(P2uieError, match="p2uie build"):
            Enhancer(backend="tensorrt", build=False)
    caplog.clear()
    assert Enhancer(backend="tensorrt")(dive()).shape == (90, 160, 3)
    assert ("building" in caplog.text) == ("match the reference" in caplog.text) == (change != "nothing")


@pytest.mark.parametrize(("fault", "message"), [("wrong", "drifted|flat"), ("killed", "lack of memory")])
def test_a_bad_build_is_never_trusted_or_kept(driver, bundle, tmp_path, monkeypatch, caplog, fault, message):
    monkeypatch.setenv("STANDIN_FAULT", fault)
    with pytest.raises(P2uieError, match=message):
        Enhancer(bundle, "tensorrt")
    assert not list(tmp_path.glob(".cache/**/*.engine"))
    assert Enhancer(bundle).backend == "onnx"
    assert "cannot use TensorRT" in caplog.text


def test_every_cuda_status_is_checked(driver):
    Enhancer(backend="tensorrt").close()
    for name in sorted(set(driver.calls)):
        if not re.search("Free|Destroy|Release|SetCurrent", name):
            driver.failing = {name}
            with pytest.raises(P2uieError, match=f"{name} failed with CUDA_ERROR_OUT_OF_MEMORY"):
                Enhancer(backend="tensorrt")(dive())


def test_an_old_tensorrt_is_refused(driver, monkeypatch):
    monkeypatch.setenv("STANDIN_VERSION", "8.6.2")
    with pytest.raises(P2uieError, match="too old"):
        Enhancer(backend="tensorrt")


def test_doctor_reports_a_crash(driver):
    p2uie("build", "lite")
    report = p2uie("doctor", code=1, env={"STANDIN_FAULT": "crash"}).stdout
    assert re.search(r"onnx +works\n +tensorrt +CRASHED: SIGABRT", report)


def test_doctor_says_what_is_used_and_how_to_fix_the_rest():
    report = p2uie("doctor", env={"CUDA_VISIBLE_DEVICES": ""}).stdout
    assert re.search(r"auto +uses onnx", report)
    assert re.search(r"tensorrt +unavailable: \w+", report)
    assert "numpy " + np.__version__ in report


def test_the_standin_offers_nothing_that_the_real_libraries_lack(driver):
    import tensorrt

    def public(thing):
        return [
            name for name in (thing.__members__ if hasattr(thing, "__members__") else vars(thing)) if name[0] != "_"
        ]

    classes = {
        name: public(value)
        for name, value in vars(tensorrt).items()
        if getattr(value, "__module__", "") == "tensorrt" and name[0] != "_"
    }
    enums = {name: {m.name: m.value for m in value} for name, value in vars(driver).items() if name.startswith("CU")}
    functions = {name: value.arity for name, value in vars(driver).items() if hasattr(value, "arity")}
    code = """
import json, sys
from cuda.bindings import driver
from p2uie_edge.backends.tensorrt import import_tensorrt
trt = import_tensorrt()
classes, enums, functions = json.load(sys.stdin)
for name, members in classes.items(): [getattr(getattr(trt, name), member) for member in members]
for name, members in enums.items(): assert all(int(getattr(getattr(driver, name), m)) == v for m, v in members.items())
for name, arity in functions.items():
    assert getattr(driver, name).__doc__.splitlines()[0].count(",") + 1 == (arity or 1), name
"""
    need(importlib.util.find_spec("tensorrt_rtx"), "tensorrt-rtx is not installed")
    assert len(classes) > 8 < len(functions)
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run(
        [sys.executable, "-c", code], input=json.dumps([classes, enums, functions]), text=True, env=env, check=True
    )
