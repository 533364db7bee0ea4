"""That `evaluate` samples, measures and advises rightly."""

import html
import json
import os
import re
import subprocess
import sys
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from helpers import dive, ffmpeg, isolated, p2uie, read_frames, tool
from network_watch import p2uie_in_private
from rendered_dives import cruise, film
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from p2uie_benchmarks.quality import features, tracker
from p2uie_benchmarks.quality.learned import average_rank
from p2uie_benchmarks.quality.measures import MEASURES
from p2uie_benchmarks.quality.plan import plan_for
from p2uie_benchmarks.quality.recording import open_recording
from p2uie_benchmarks.quality.saliency import saliency
from p2uie_benchmarks.quality.sets import LAYOUTS, find_sets
from p2uie_benchmarks.quality.underwater import uciqe, uiqm
from p2uie_benchmarks.quality.verdict import Stretch, Verdict
from p2uie_edge import P2uieError
from p2uie_edge.io.bags.bag import Bag
from p2uie_edge.io.video.decoder import Decoder


def test_uiqm_and_uciqe_by_hand():
    flat = np.full((32, 32, 3), (10, 40, 100), np.uint8)  # red - green = 60, and yellow - blue = 60
    assert uiqm(flat) == pytest.approx(0.0282 * -0.0268 * 60 * 2**0.5)
    stripes = np.tile(np.uint8([50, 150])[None, :, None], (32, 16, 3))  # Sobel sees none; Michelson contrast is 0.5
    assert uiqm(stripes) == pytest.approx(3.5753 * 0.5 * np.log(2))
    assert uciqe(np.uint8((stripes > 100) * 255)) == pytest.approx(0.2745, abs=1e-3)
    assert uciqe(np.full((8, 8, 3), (0, 0, 255), np.uint8)) == pytest.approx(
        0.2576 * 104.55 / np.hypot(104.55, 53.24), abs=1e-3
    )


def test_equation_18():
    assert average_rank([{"a": 3, "b": 2, "c": 1}, {"a": 5, "b": 9, "c": 5}]) == {"a": 1.75, "b": 1.5, "c": 2.75}


def test_saliency_finds_the_object():
    picture = np.random.default_rng(0).normal((140, 110, 30), 3, (200, 200, 3)).astype(np.uint8)
    picture[70:130, 60:120] = 40, 90, 220
    salient = saliency(picture)
    assert salient[80:120, 70:110].mean() > 0.8 > 0.1 > salient[:50].mean()


def test_flicker_sees_pumping_but_not_contrast():
    frames = [dive(320, 180, index) // 2 for index in range(10)]
    flicker = features.Flicker(frames)
    assert flicker([frame * 2 for frame in frames]) == pytest.approx(flicker(frames), rel=1e-3)
    assert flicker([frame + 4 * (index % 2) for index, frame in enumerate(frames)]) > 5 * flicker(frames)


def put(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, pixels)[1])


@pytest.mark.parametrize(("raw", "truth"), LAYOUTS)
def test_references_are_found_and_an_unmatched_one_is_named(tmp_path, raw, truth):
    for name in f"{raw}/1.jpg", f"{raw}/2.jpg", f"{truth}/1.png":
        put(tmp_path / name, dive())
    with pytest.raises(P2uieError, match=r"2\.jpg.* no reference"):
        find_sets(tmp_path, None)
    put(tmp_path / truth / "2.png", dive())
    assert [path.name for path in find_sets(tmp_path, None)[0].references.values()] == ["1.png", "2.png"]
    put(tmp_path / truth / "3.png", dive())
    with pytest.raises(P2uieError, match=r"3\.png.* no photo"):
        find_sets(tmp_path, None)


def in_browser(report, probe):
    """What the script `probe` returns, once the page has loaded."""
    tool("chromium", "--version")
    script = f"<script>onload = () => document.body.textContent = JSON.stringify((() => {{ {probe} }})())</script>"
    (probed := report.with_name("probed.html")).write_text(report.read_text() + script)
    browser = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    browser += [f"--user-data-dir={report.parent}/profile", "--dump-dom", probed.as_uri()]
    page = subprocess.run(isolated(browser), capture_output=True, text=True).stdout
    return json.loads(html.unescape(re.search(r"<body>(.*?)</body>", page)[1]))


def test_the_report_in_a_real_browser(tmp_path):
    name, raw = '<b id="mine">a&b.png', dive(256, 256) // 2
    for folder, offset in ("set/raw", 0), ("set/ref", 10), ("theirs", 9):
        put(tmp_path / folder / name, raw + offset)
    options = "--outputs", "<i>them=theirs", "--metric", "no_such_metric", "--json", "a.json"
    assert "no_such_metric is missing" in p2uie("evaluate", "set", *options, cwd=tmp_path).stdout
    figures = json.loads((tmp_path / "a.json").read_text())["sets"]["set"]
    assert [figures[method]["psnr"] for method in ("raw", "<i>them")] == pytest.approx([28.13, 48.13], abs=0.01)
    assert figures["lite"]["turned_matches"] > 0.8 * figures["lite"]["sift_features"] > figures["raw"]["sift_features"]

    assert "Single photos give no verdict" in (tmp_path / "report.html").read_text()
    probe = """
        const slider = document.querySelector("input");
        slider.value = 20;
        slider.dispatchEvent(new Event("input", { bubbles: true }));
        return [
            document.querySelectorAll("b, i").length, document.querySelector("figcaption").textContent.startsWith("<b"),
            [...document.images].filter(image => image.naturalWidth && image.src.startsWith("data:")).length,
            getComputedStyle(document.querySelector(".pair img + img")).clipPath];"""
    assert in_browser(tmp_path / "report.html", probe) == [0, True, 9, "inset(0px 0px 0px 20%)"]


def test_real_footage_is_reconstructed(tmp_path, data):
    for index, frame in enumerate(read_frames(data / "dev/clips/coral_reef_1080p.mp4", 180)[::20]):
        put(tmp_path / f"survey/{index}.png", cv2.resize(frame, (480, 270), interpolation=cv2.INTER_AREA))
    output = p2uie_in_private("evaluate", "survey", "--ordered", "--colmap", "--json", "a.json", cwd=tmp_path)
    assert "COLMAP had 9 frames in a row, from 0.png" in output
    for figures in json.loads((tmp_path / "a.json").read_text())["sets"]["survey"].values():
        assert figures["registered"] >= 4
        assert figures["points"] > 100
        assert figures["reprojection_px"] < 1.5 < figures["track_length"]
    assert "lite does not help with" in output  # clear water gains little


def test_a_turbid_video_gains_inliers(tmp_path, data):
    p2uie("evaluate", data / "dev/clips/green_660.mp4", "--frames", 21, "--no-colmap", "--json", "a.json", cwd=tmp_path)
    (figures,) = json.loads((tmp_path / "a.json").read_text())["sets"].values()
    assert figures["lite"]["orb_sensitive_inliers"] > 1.3 * figures["raw"]["orb_sensitive_inliers"]
    assert figures["lite"]["flicker_percent"] < figures["CLAHE"]["flicker_percent"]


@pytest.mark.parametrize(
    ("options", "downloads"),
    [([], []), (["--metric", "niqe"], ["niqe"]), (["--paper-protocol"], ["musiq", "paq2piq", "uranker"])],
)
def test_evaluate_downloads_only_the_metrics_that_were_named(tmp_path, options, downloads):
    """pyiqa downloads a metric's weights as it creates the metric. This one says what it was asked for."""
    (tmp_path / "pyiqa.py").write_text("def create_metric(name):\n    print('download', name)\n    raise OSError('no')")
    put(tmp_path / "set/a.png", np.full((64, 64, 3), (120, 90, 30), np.uint8))
    output = p2uie_in_private("evaluate", "set", *options, cwd=tmp_path, env={"PYTHONPATH": str(tmp_path)})
    assert re.findall(r"^download (\w+)", output, re.MULTILINE) == downloads


def test_an_empty_folder_is_named(tmp_path):
    (tmp_path / "empty").mkdir()
    assert "empty: no photos" in p2uie("evaluate", "empty", cwd=tmp_path, code=1).stderr


@pytest.mark.full_size
def test_pyiqa_is_wired_in(tmp_path):
    """By hand, with the iqa extra: it needs torchvision, and so another build of torch."""
    subprocess.run([sys.executable, "-c", "import pyiqa"], check=True)
    put(tmp_path / "set/a.png", dive(256, 256))
    p2uie("evaluate", "set", "--metric", "entropy", "--paper-protocol", "--json", "a.json", cwd=tmp_path)
    result = json.loads((tmp_path / "a.json").read_text())
    counts = np.bincount(cv2.cvtColor(dive(256, 256), cv2.COLOR_BGR2GRAY).ravel()) / 256**2
    assert result["sets"]["set"]["raw"]["entropy"] == pytest.approx(
        -(counts[counts > 0] * np.log2(counts[counts > 0])).sum(), abs=0.3
    )
    assert result["average_rank"]["raw"] == 3


def encode(path, frames, rate, *options):
    (raw := path.with_name("frames.grey")).write_bytes(np.array(frames).tobytes())
    source = "-f", "rawvideo", "-pix_fmt", "gray", "-s", "{1}x{0}".format(*frames[0].shape), "-r", rate, "-i", raw
    ffmpeg(*source, "-c:v", "libx264", "-preset", "veryfast", "-crf", 12, "-pix_fmt", "yuv420p", *options, path)
    return path


def numbered(number):
    """A frame that shows its number in twelve bars."""
    return np.tile(np.repeat(np.uint8(255 * (number >> np.arange(12) & 1)), 8), (32, 1))


def number_in(shot):
    return int((shot.picture[16, 4::8, 1] > 127) @ 2 ** np.arange(12))


def sampled_numbers(path, frames):
    """The numbers of the frames in each stretch, once it is checked that they are what their positions say."""
    recording = open_recording(path)
    plan = plan_for(recording, frames)
    stretches = list(recording.stretches(plan.starts, plan.length, recording.size, plan.slack))
    for shots in stretches:
        assert [number_in(shot) for shot in shots] == [round(10 * shot.position) for shot in shots]
        assert np.diff([number_in(shot) for shot in shots]).tolist() == [1] * (plan.length - 1)
    return [number_in(shots[0]) for shots in stretches]


@pytest.mark.parametrize(
    ("name", "options", "most_decoded"),
    [
        ("a.mp4", ["-g", 25], 400),
        ("a.ts", ["-g", 25], 500),
        ("no_duration.mkv", ["-g", 25, "-live", 1], 400),
        ("one_key_frame.mp4", ["-x264-params", "keyint=infinite:scenecut=0"], 2100),
        ("cannot_seek.h264", ["-g", 25], 2100),
    ],
)
def test_stretches_come_from_all_through_a_video_without_decoding_it_twice(
    tmp_path, monkeypatch, name, options, most_decoded
):
    video, decoded, decode = encode(tmp_path / name, [*map(numbered, range(2000))], 10, *options), [], Decoder.decode
    monkeypatch.setattr(Decoder, "decode", lambda *arguments: decoded.append(1) or decode(*arguments))
    assert [number // 200 for number in sampled_numbers(video, 140)] == list(range(10))
    assert len(decoded) < most_decoded


@pytest.mark.parametrize(("storage", "most_read"), [("SQLITE3", 400), ("MCAP", 1500), ("cut off", 3 * 2000)])
def test_stretches_come_from_all_through_a_bag(tmp_path, monkeypatch, storage, most_read):
    store, kind, bag = get_typestore(Stores.ROS2_HUMBLE), "sensor_msgs/msg/Image", tmp_path / "bag"
    header = store.types["std_msgs/msg/Header"](store.types["builtin_interfaces/msg/Time"](0, 0), "camera")
    with Writer(bag, version=8, storage_plugin=getattr(StoragePlugin, storage, StoragePlugin.MCAP)) as writer:
        topic = writer.add_connection("/image_raw", kind, typestore=store)
        for number in range(2000):
            image = store.types[kind](header, 256, 96, "mono8", 0, 96, np.tile(numbered(number), (8, 1)).ravel())
            writer.write(topic, 10**18 + number * 10**8, store.serialize_cdr(image, kind))
    if storage == "cut off":
        (bag,) = bag.glob("*.mcap")
        os.truncate(bag, bag.stat().st_size * 99 // 100)
    read, messages_in = [], Bag.messages_in
    monkeypatch.setattr(Bag, "messages_in", lambda *arguments: (read.append(1) or m for m in messages_in(*arguments)))
    assert [number // 200 for number in sampled_numbers(bag, 140)] == list(range(10))
    assert len(read) < most_read


def test_any_recording_is_planned_within_its_length_and_the_budget():
    rng = np.random.default_rng(0)
    for _ in range(500):
        rate, count = rng.choice([1, 2, 7.5, 25, 30, 60, 120]), int(2 ** rng.uniform(1, 20))
        frames = rng.choice([None, int(2 ** rng.uniform(1, 13))])
        plan = plan_for(SimpleNamespace(rate=rate, duration=count / rate, size=(1920, 1080)), frames)
        ends = np.add(plan.starts, plan.length / rate)
        assert (ends <= np.add([*plan.starts[1:], count / rate], 1e-6)).all()
        assert plan.starts[0] == pytest.approx(count / rate - ends[-1], abs=1e-6)  # neither end is favoured
        assert 2 <= len(plan.starts) * plan.length <= (frames or 1600)
        assert 2 <= len(views := plan.views(plan.length)) <= 5
        assert 0 <= views[0] < views[-1] == plan.length - 1


def test_the_tracker_counts_what_follows_the_camera():
    views = film(cruise(21)[::5], contrast=25, noise=1, lamps=False)
    whole, half = tracker.track(views), tracker.track([np.hstack([view[:, :240], 0 * view[:, 240:]]) for view in views])
    assert whole.matches > 3 * tracker.ENOUGH
    assert half.coverage_percent < 0.7 * whole.coverage_percent
    still = tracker.track([views[0]] * 5)
    assert (still.matches > 900, still.track_views) == (True, pytest.approx(5, abs=0.05))
    assert 2 < whole.track_views < 4.5
    assert tracker.track(film(cruise(21)[::5], contrast=0, noise=8, specks=300)).matches < tracker.LOST
    assert tracker.track([np.zeros((360, 640), np.uint8)] * 5).matches == 0


def test_burnt_in_text_does_not_pass_for_a_scene_and_a_still_scene_is_not_taken_for_text():
    water = film(cruise(8), contrast=0, specks=30)
    for index, frame in enumerate(water):
        for row, text in enumerate(["DIVE 4361 HEADING 270 ALT 1.5", f"DEPTH 1204.{index} N 63.21 E 7.58"]):
            cv2.putText(frame, text, (25, 45 + 25 * row), cv2.FONT_HERSHEY_SIMPLEX, 0.7, 255, 2)
    assert tracker.track(water[:5]).matches > tracker.ENOUGH
    assert tracker.track(water[:5], tracker.find_overlay(water)).matches < tracker.LOST
    for contrast in 8, 12, 25:
        assert tracker.find_overlay(film(cruise(1) * 8, contrast=contrast)) is None
    assert tracker.find_overlay(film(cruise(80)[::10], contrast=25)) is None


@pytest.mark.parametrize(
    ("counts", "choice", "said"),
    [
        ([(10, 40, 80, 400), (30, 60, 120, 400)], "tracking picture", "20 times as many as the raw picture, 8.0 times"),
        ([(500, 480, 520, 640)] * 2, "raw", "gains too little"),
        ([(150, 120, 155, 160)] * 2, "raw", "gains too little"),
        ([(900, 110, 0, 0), (20, 110, 0, 0)], "CLAHE", "2 stretches, CLAHE is enough in 2, against 1 for the raw"),
        ([(50, 210, 150, 200)] * 2, "CLAHE", "about as well with the tracking picture."),
        ([(0, 5, 9, 0)] * 2, None, "open water"),
        ([(0, 20, 70, 60)] * 2, None, "The nearest is the colour picture"),
        ([(0, 0, 0, 0)] * 2 + [(0, 0, 0, 200), (0, 0, 50, 0)], "tracking picture", "enough from t0 to t1 and at t3."),
    ],
)
def test_the_verdict(counts, choice, said):
    methods = "raw", "CLAHE", "lite", "tracking picture"
    rows = [{m: tracker.Tracking(count, 0, 1, None) for m, count in zip(methods, row, strict=True)} for row in counts]
    verdict = Verdict([Stretch(index, f"t{index}", row, {}) for index, row in enumerate(rows)], ["lite"])
    assert verdict.choice == choice
    assert said in " ".join(verdict.sentences())


def test_a_dive_that_starts_on_deck_gets_a_verdict_on_all_of_it(tmp_path):
    deck, snow, water = {"contrast": 25, "lamps": False}, {"specks": 300}, {"contrast": 0, "specks": 100}
    frames = [frame for scene in (deck, snow, water) for frame in film(cruise(40), **scene)]
    encode(tmp_path / "<b>.mp4", frames, 20)
    (tmp_path / "pycolmap.py").write_text("raise SystemExit('COLMAP was not asked for')")
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    options = "--outputs", "copy=<b>.mp4", "--json", "a.json"
    output = p2uie("evaluate", "<b>.mp4", *options, cwd=tmp_path, env={"PYTHONPATH": path}).stdout
    assert "Sampled 93 frames in 3 stretches, from 0:00 to 0:04: 4.7 seconds of a recording that lasts 0:06" in output
    assert "No picture is enough at 0:04." in output
    result = json.loads((tmp_path / "a.json").read_text())
    figures, verdict = result["sets"]["<b>.mp4"], result["verdicts"]["<b>.mp4"]
    assert figures["copy"] == figures["raw"]  # another method's result is read at the same frames
    assert set(figures["lite"]) <= set(MEASURES)
    assert [point["matches"]["raw"] > 100 for point in verdict["timeline"]] == [True, False, False]

    probe = """
        const shown = () => [...document.querySelectorAll("figcaption")].filter(each => each.checkVisibility());
        const first = shown()[0].textContent;
        document.querySelectorAll(".timeline td")[2].click();
        return [
            document.querySelector(".headline").textContent, first, shown()[0].textContent,
            document.querySelectorAll("b").length, document.querySelectorAll(".measures small").length];"""
    headline, first, chosen, *counts = in_browser(tmp_path / "report.html", probe)
    assert headline == "Feed a tracker the tracking picture."
    assert (first[-11:], chosen[-11:]) == ("raw at 0:02", "raw at 0:04")
    assert counts == [0, len(figures["lite"])]


def test_a_result_of_another_length_and_a_single_frame_are_refused(tmp_path):
    encode(tmp_path / "a.mp4", [*map(numbered, range(30))], 10)
    encode(tmp_path / "b.mp4", [numbered(1)], 10)
    assert "lasts 3.0 s, but b's" in p2uie("evaluate", "a.mp4", "--outputs", "b=b.mp4", code=1, cwd=tmp_path).stderr
    assert "at least two frames" in p2uie("evaluate", "b.mp4", code=1, cwd=tmp_path).stderr


def test_a_large_folder_is_sampled_and_says_so(tmp_path):
    for index in range(20):
        put(tmp_path / f"set/{index:02}.png", dive(64, 64, index))
    assert "Measured 3 of 20 photos, evenly spread." in p2uie("evaluate", "set", "--frames", 3, cwd=tmp_path).stdout
    assert all(f"{index:02}.png" in (tmp_path / "report.html").read_text() for index in (3, 10, 16))
