"""That `bench` measures and reports rightly. How fast anything is, no test says."""

import json
import os
import subprocess
import sys
import time
from contextlib import nullcontext
from itertools import groupby

import cv2
import numpy as np
import onnx
import pytest
from helpers import P2UIE, dive, isolated, p2uie
from network_watch import p2uie_in_private, watch
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore

from p2uie_benchmarks import machine
from p2uie_benchmarks.baselines import Peer
from p2uie_benchmarks.speed import latency
from p2uie_benchmarks.speed.timing import take_turns
from p2uie_benchmarks.speed.workload import Workload, run_python
from p2uie_edge import P2uieError
from p2uie_edge.io.files import DEMO_CLIP


def peer(path, shape="1, 3, h, w", body="Sqrt(x)"):
    text = f'<ir_version: 9, opset_import: ["": 19]> peer (float[{shape}] x) => (float[a, b, c, d] y) {{ y = {body} }}'
    onnx.save(onnx.parser.parse_model(text), path)
    return path


def test_bench_covers_every_file_interface_with_no_torch_or_network(tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    options = (
        "--size",
        "320x240",
        "--seconds",
        0.1,
        "--peer",
        peer(tmp_path / "theirs.onnx"),
        "--json",
        tmp_path / "a.json",
    )
    table = p2uie_in_private("bench", *options, env={"PYTHONPATH": str(tmp_path)})
    result = json.loads((tmp_path / "a.json").read_text())
    ours = {row["interface"]: row for row in result["rows"] if row["model"] == "lite"}
    assert list(ours) == ["python", "noisy", "busy", "photo", "folder", "video", "bag"]
    for row in ours.values():
        baseline = next(
            r for r in result["rows"] if (r["interface"], r["model"]) == (row["interface"], row["baseline"])
        )
        assert row["times_baseline_speed"] == pytest.approx(baseline["mean_ms"] / row["mean_ms"], abs=1e-3)
        assert (row["backend"], row["width"], row["height"]) == ("onnx", 320, 240)
        assert row["times_baseline_cpu"] == pytest.approx(row["cpu_ms"] / baseline["cpu_ms"], abs=1e-3)
        assert (row["noise"] > 0) == (row["interface"] == "noisy")
    assert f"{ours['python']['times_baseline_speed']:.2f} × as fast" in table
    assert f"{ours['video']['times_baseline_time']:.2f} × the time" in table
    assert [row["interface"] for row in result["rows"] if row["model"] == "tracking picture"] == ["tracking", "noisy"]
    assert {"p50_ms", "p99_ms", "startup_s", "host_mb", "apply_ms", "model_ms", "cpu_ms"} < set(ours["python"])
    assert result["machine"]["versions"]["numpy"] == np.__version__
    assert "theirs.onnx" in table


def test_bench_gives_a_diffusion_model_table_9(checkpoint, bundle, tmp_path):
    p2uie(
        "bench",
        "--model",
        checkpoint,
        "--model",
        bundle,
        "--interface",
        "network",
        "--seconds",
        0.1,
        "--json",
        tmp_path / "a.json",
    )
    plain, folded, exported = json.loads((tmp_path / "a.json").read_text())["rows"]
    assert 0.5 < plain["parameters_m"] < 5
    assert plain["multiply_adds_g"] > 0
    assert (folded["baseline"], exported["precision"], exported["width"]) == ("plain diffusers", "fp16", 64)


def test_bench_follows_frames_through_a_stream(tmp_path):
    options = "--interface", "stream", "--size", "320x180", "--seconds", 1, "--json", tmp_path / "a.json"
    subprocess.run(isolated([*P2UIE, "bench", *options]), check=True)
    rows = json.loads((tmp_path / "a.json").read_text())["rows"]
    assert [row["model"] for row in rows] == ["GStreamer relay", "lite"]
    for row in rows:
        assert row["lost"] < 15  # of 30: their numbers survive coding and enhancing
        assert 0 < row["p50_ms"] < 3000  # a misread number would be matched with a frame of the warm-up, or a later one
        assert row["back_after_drop_ms"] > 0


def test_latency_and_loss_are_counted_after_the_warm_up(monkeypatch):
    monkeypatch.setattr(latency, "WARM_UP", 1)
    arrived, sent = {}, []

    def send(index):
        """Nothing comes back in the warm-up. Then every third frame is lost, and the rest take 10 s, later 20 s."""
        sent.append(time.perf_counter())
        if index >= 30 and index % 3:
            arrived[index] = sent[-1] + (10 if index < 45 else 20)

    latency.feed_in_turns([link := latency.Link(os.getpid(), lambda: nullcontext(send), arrived)], 1)
    latencies, figures = link.results()
    assert (len(latencies), figures["hz"], figures["lost"]) == (20, 20, 10)
    assert [figures["first_half_p50_ms"], figures["second_half_p50_ms"]] == pytest.approx([10_000, 20_000], abs=500)
    assert sent[60] - sent[0] > 1.5  # paced as a camera, not all at once


def test_links_take_turns_and_memory_is_the_peak(monkeypatch):
    monkeypatch.setattr(latency, "WARM_UP", 0)
    monkeypatch.setattr(latency, "LEAD_IN", 0)
    monkeypatch.setattr(latency, "LEAD_OUT", 1)
    order = []

    def link(name, pid):
        def send(number):
            order.append(name)
            arrived[number] = time.perf_counter()

        arrived = {}
        return latency.Link(pid, lambda: nullcontext(send), arrived)

    code = "len(b'x' * 200_000_000); print(flush=True); input()"  # the memory is given back before it is looked at
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        latency.feed_in_turns(links := [link("idle", child.pid), link("other", os.getpid())], 0.2)
        _, figures = links[0].results()
        child.communicate(b"\n")
    assert [name for name, _ in groupby(order)] == ["idle", "other"] * 3
    assert figures["host_mb"] > 200 > 50 > figures["last_host_mb"]
    assert (figures["lost"], figures["cpu_ms"]) == (0, 0)


def test_what_a_method_loads_in_its_first_frames_is_not_timed():
    calls = []

    def method(frame):
        calls.append(frame)
        time.sleep(0.002)

    (timing,) = take_turns([method], [0], 0.03)
    assert len(calls) - len(timing.seconds) > 10


def test_a_timed_command_has_its_own_peak_and_may_say_much():
    code = "import sys, time; len(b'x' * 200_000_000); sys.stderr.write('x' * 1_000_000); time.sleep(0.5)"
    assert 200 < run_python("-c", code).peak_mb < 250
    with pytest.raises(P2uieError, match=r"failed: the cause$"):
        run_python("-c", "raise SystemExit('first\\nthe cause')")


def test_added_noise_is_fresh_in_every_frame_of_the_loop(tmp_path):
    clean, noisy = (Workload([], DEMO_CLIP, None, [], None, tmp_path, noise=n).frames((320, 180), 4) for n in (0, 6))
    noise = np.subtract(noisy, clean, dtype=float)
    assert noise.std() == pytest.approx(6, rel=0.1)
    assert (noise - np.roll(noise, 1, axis=0)).std(axis=(1, 2, 3)) == pytest.approx(6 * 2**0.5, rel=0.1)


def test_bench_takes_its_frames_from_the_named_camera(tmp_path):
    store, kind = get_typestore(Stores.ROS2_HUMBLE), "sensor_msgs/msg/Image"
    header = store.types["std_msgs/msg/Header"](store.types["builtin_interfaces/msg/Time"](1, 0), "camera")
    with Writer(tmp_path / "bag", version=8) as writer:
        for topic, level in ("/front", 50), ("/down", 200):
            image = store.types[kind](header, 16, 16, "bgr8", 0, 48, np.full(16 * 48, level, np.uint8))
            writer.write(writer.add_connection(topic, kind, typestore=store), 1, store.serialize_cdr(image, kind))
    options = "--footage", tmp_path / "bag", "--interface", "python", "--size", "256x144", "--seconds", 0.05
    assert "/down" in p2uie("bench", *options, code=1).stderr
    assert "CLAHE" in p2uie("bench", *options, "--topic", "/down").stdout
    assert np.mean(Workload([], tmp_path / "bag", "/down", [], None, tmp_path).frames((32, 32))) == 200


@pytest.mark.parametrize(("shape", "body"), [("1, h, w, 3", "Sqrt(x)"), ("1, 3, h, w", "GlobalMaxPool(x)")])
def test_a_peer_of_the_wrong_shape_is_named(tmp_path, shape, body):
    with pytest.raises(P2uieError, match=r"odd\.onnx.*a peer maps"):
        Peer(peer(tmp_path / "odd.onnx", shape, body), 1)


def test_a_jetsons_sensors_are_read(tmp_path):
    rail = "bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon1"
    files = {f"{rail}/in1_label": "VDD_IN", f"{rail}/in1_input": 5000, f"{rail}/curr1_input": 1500}
    files |= {f"class/thermal/thermal_zone{index}/temp": value for index, value in enumerate([48500, "", 51250])}
    assert machine.sensors(tmp_path) == {}
    for name, value in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    assert machine.sensors(tmp_path) == {"temperature_c": 51.25, "power_w": 7.5}


def test_the_watch_sees_a_connection_and_a_file():
    code = "import socket; own = socket.create_server(('127.0.0.1', 0)); socket.create_connection(own.getsockname())"
    _, attempts, files = watch(["sh", "-c", 'touch ~/id && "$0" -c "$1"', sys.executable, code])
    assert (len(attempts), files) == (1, ["id"])


def test_enhance_stays_off_the_network(tmp_path):
    cv2.imwrite(str(tmp_path / "a.jpg"), dive())
    p2uie_in_private("enhance", "a.jpg", "-o", "b.jpg", cwd=tmp_path)
    assert (tmp_path / "b.jpg").exists()
