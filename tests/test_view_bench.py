import json
import subprocess

from helpers import P2UIE, isolated, tool


def test_bench_follows_frames_to_the_canvas_and_a_kill_leaves_both_recordings_playable(tmp_path):
    tool("chromium", "--version")
    options = "--interface", "station", "--size", "320x180", "--seconds", 1, "--json", tmp_path / "a.json"
    subprocess.run(isolated([*P2UIE, "bench", *options]), check=True)
    (row,) = json.loads((tmp_path / "a.json").read_text())["rows"]
    assert row["hz"] > 5  # their numbers survive coding, enhancing and drawing
    assert 0 < row["p50_ms"] < 3000  # a misread number would be matched with a frame of the warm-up, or a later one
    assert min(row["recorded_frames"], row["raw_frames"]) > 60
