"""One balance and one bit depth for a folder of photos, over many runs."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from folder_helpers import photo, snapshot
from helpers import difference, dive, enhance
from photo_helpers import ICC

from p2uie_edge import P2uieError
from p2uie_edge.models import LITE
from p2uie_edge.pipelines.batch import Batch

OUT, BALANCE = Path("out"), Path("out/p2uie-balance.json")
FIRST_FORMAT = '{"format": 1, "matrix": [[1.5, 0, 0], [0, 1, 0], [0, 0, 0.75]], "offset": [0.02, 0, 0]}\n'


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for index, name in enumerate(["in/a.png", "in/b.png", "in/day2/c.png", "other/a.png", "more/x.png"]):
        photo(Path(name), 20 * index)


@pytest.fixture
def survey(photos, capsys):
    assert enhance("in", output=OUT, consistent=True) == 0
    assert not capsys.readouterr().err
    return snapshot(OUT)


@pytest.mark.parametrize(
    ("source", "output"),
    [("in/a.png", "out/"), ("in/a.png", "out/a.png"), ("in/day2", "out/day2"), ("in", "out")],
)
def test_redoing_photos_keeps_the_balance(survey, capsys, source, output):
    assert enhance(source, output=output, consistent=True, overwrite=True) == 0
    assert snapshot(OUT) == survey
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("source", "output", "options", "cause"),
    [
        ("in", "out", {}, "would not use"),
        ("in/a.png", "out/", {"overwrite": True}, "would not use"),
        ("in/day2/c.png", "out/day2/c.png", {"overwrite": True}, "would not use"),
        ("more", "out", {"consistent": True}, "other photos"),
        ("other", "out", {"consistent": True, "overwrite": True}, "other photos"),
        ("in", "out", {"consistent": True, "strength": 0.5}, "another --strength"),
        ("in", "out", {"consistent": True, "model": str(LITE)}, "another --model"),
        ("in", "out", {"balance": Path("old.json")}, "another balance"),
        ("in/a.png", "out/a.png", {"balance": Path("old.json"), "overwrite": True}, "another balance"),
    ],
)
def test_a_survey_is_never_mixed(survey, source, output, options, cause):
    Path("old.json").write_text(FIRST_FORMAT)
    Path("out/b.png").unlink()
    del survey["b.png"]
    with pytest.raises(P2uieError, match=cause):
        enhance(source, output=output, **options)
    assert snapshot(OUT) == survey


@pytest.mark.parametrize("options", [{"consistent": True}, {"balance": Path("old.json")}])
def test_results_made_one_by_one_do_not_pass_for_a_survey(options):
    Path("old.json").write_text(FIRST_FORMAT)
    assert enhance("in", output=OUT) == 0
    before = snapshot(OUT)
    with pytest.raises(P2uieError, match="without this balance"):
        enhance("in", output=OUT, **options)
    assert snapshot(OUT) == before


def test_nor_do_those_that_an_interrupted_overwrite_left(monkeypatch):
    assert enhance("in", output=OUT) == 0
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Batch, "run", lambda *_: exit())
        enhance("in", output=OUT, consistent=True, overwrite=True)
    with pytest.raises(P2uieError, match="without this balance"):
        enhance("in", output=OUT, consistent=True)


def test_a_result_of_another_photo_is_not_skipped_as_done(survey):
    shutil.copy("other/a.png", "in/a.png")
    with pytest.raises(P2uieError, match=r"another file than in/a\.png"):
        enhance("in", output=OUT, consistent=True)


def test_a_survey_grows_under_its_balance(survey, capsys):
    shutil.copy("more/x.png", "in")
    assert enhance("in", output=OUT, consistent=True) == 0
    assert "using this saved balance" in capsys.readouterr().err
    assert enhance("more/x.png", output="x.png", balance=BALANCE) == 0
    assert Path("x.png").read_bytes() == Path("out/x.png").read_bytes()
    assert enhance("other", output="out/other", balance=BALANCE) == 0
    assert BALANCE.read_bytes() == survey[BALANCE.name]


@pytest.mark.parametrize("consistent", [False, True])
def test_replacing_a_whole_survey_keeps_its_balance_aside(survey, capsys, consistent):
    shutil.copy("more/x.png", "in")
    assert enhance("in", output=OUT, consistent=consistent, overwrite=True) == 0
    assert "p2uie-balance-old-1.json" in capsys.readouterr().err
    assert Path("out/p2uie-balance-old-1.json").read_bytes() == survey[BALANCE.name]
    assert BALANCE.exists() == consistent
    assert enhance("in", output=OUT, consistent=consistent) == 0


def test_unrelated_photos_in_one_folder_are_pointed_out(survey, capsys):
    assert enhance("more", output=OUT) == 0
    assert "these photos are not part of it" in capsys.readouterr().err
    assert enhance("in/a.png", output="out/", consistent=True, overwrite=True) == 0
    assert "without this balance, such as x.png" in capsys.readouterr().err


def test_a_balance_of_the_first_format_gives_what_it_gave(capsys):
    grey = np.full((8, 8, 3), 2000, np.uint16)
    cv2.imwrite("in/b.png", grey)
    photo(Path("out/a.png"))
    BALANCE.write_text(FIRST_FORMAT)
    with pytest.raises(P2uieError, match="would not use"):
        enhance("in", output=OUT)
    assert enhance("in", output=OUT, consistent=True) == 0
    assert "using this saved balance" in capsys.readouterr().err
    assert difference(read("out/b.png"), [1500, 2000, 3000 + 0.02 * 65535]).max() <= 1
    assert BALANCE.read_text() == FIRST_FORMAT


def test_a_balance_of_the_first_format_gives_the_levels_that_the_first_release_gave():
    y, x = np.mgrid[:40, :72]
    cv2.imwrite("a.png", np.uint8(np.dstack([3 * x + y, 5 * y + x * y, x * x + 7 * y]) % 256))
    matrix = [[1.53, 0.21, -0.17], [-0.11, 1.37, 0.07], [0.03, -0.29, 1.19]]
    Path("old.json").write_text(json.dumps({"format": 1, "matrix": matrix, "offset": [0.021, -0.083, -0.047]}))
    assert enhance("a.png", output="b.png", balance=Path("old.json")) == 0
    # Recorded from that release. Another CPU may round a tie the other way.
    assert difference(read("b.png").sum(axis=(0, 1)), [313397, 382859, 489057]).max() <= 2


@pytest.mark.parametrize("change", [{"format": 2}, {"format": 3}, {"offset": [0]}, {"matrix": [1]}, {"bits": 40}])
def test_a_bad_balance_is_named(change):
    Path("bad.json").write_text(json.dumps(json.loads(FIRST_FORMAT) | change))
    with pytest.raises(P2uieError, match=r"bad\.json: not a saved colour balance"):
        enhance("in", output=OUT, balance=Path("bad.json"))
    assert not OUT.exists()


def read(path):
    return cv2.imread(str(path), cv2.IMREAD_UNCHANGED)


def sensor_photos(folder, bits, shift=0):
    """Only the last is bright enough to show the camera's depth."""
    Path(folder).mkdir()
    for index, light in enumerate([0.2] * 9 + [1]):
        noise = np.random.default_rng(index).random((45, 80, 3))
        pixels = ((dive(80, 45, index) + noise) / 256 * light * 2**bits).astype(np.uint16)
        cv2.imwrite(f"{folder}/{index}.png", pixels << shift)


@pytest.mark.parametrize("consistent", [False, True])
@pytest.mark.parametrize("bits", [12, 16])
def test_a_folder_has_one_depth_in_every_run(bits, consistent):
    sensor_photos("raw", bits)
    sensor_photos("shifted", bits, 16 - bits)
    assert enhance("shifted", output="expected", bits=16, consistent=consistent) == 0
    assert enhance("raw", output=OUT, consistent=consistent) == 0
    Path("out/3.png").unlink()
    assert enhance("raw", output=OUT, consistent=consistent) == 0
    if consistent:
        assert enhance("raw/4.png", output="out/4.png", balance=BALANCE, overwrite=True) == 0
    for index in range(10):
        assert np.array_equal(read(f"out/{index}.png"), read(f"expected/{index}.png"))


def test_a_photo_deeper_than_its_balance_is_refused_rather_than_clipped(capsys):
    sensor_photos("raw", 12)
    sensor_photos("deep", 16)
    assert enhance("raw", output=OUT, consistent=True) == 0
    assert enhance("deep/9.png", output="x.png", balance=BALANCE) == 1
    assert "give --bits 16" in capsys.readouterr().err
    assert enhance("deep/9.png", output="x.png", balance=BALANCE, bits=16) == 0


def test_an_editors_photo_and_an_earlier_result_neither_set_nor_take_the_cameras_depth():
    sensor_photos("raw", 12)
    assert enhance("raw", output="expected") == 0
    assert enhance("raw/9.png", output=None) == 0
    tifffile.imwrite("raw/dark.tif", read("raw/9.png") * 3, iccprofile=ICC)
    assert enhance("raw", output=OUT) == 0
    assert np.array_equal(read("out/3.png"), read("expected/3.png"))
    for name, bits, same in ("dark.tif", 16, True), ("dark.tif", 14, False), ("9_enhanced.png", 16, True):
        assert enhance(f"raw/{name}", output=f"{bits}-{name}", bits=bits) == 0
        assert np.array_equal(read(OUT / name), read(f"{bits}-{name}")) == same


def test_eight_bit_photos_are_not_read_for_their_depth(monkeypatch):
    monkeypatch.setattr("p2uie_edge.pipelines.photo_depth._read_if_deep", None)
    assert enhance("in", output=OUT) == 0


def test_a_comparison_shows_each_original_at_the_folders_depth():
    sensor_photos("raw", 12)
    assert enhance("raw", output=OUT, compare=True) == 0
    for index in range(10):
        assert np.array_equal(read(f"out/{index}.png")[:, :80], read(f"raw/{index}.png") << 4)


def test_strength_0_changes_neither_samples_nor_their_stated_range():
    sensor_photos("raw", 12)
    cv2.imwrite("raw/grey.pgm", read("raw/0.png")[..., 0])
    assert enhance("raw", output=OUT, strength=0) == 0
    assert Path("out/grey.pgm").read_bytes().split(None, 4) == Path("raw/grey.pgm").read_bytes().split(None, 4)


def test_a_strength_of_zero_is_named_as_zero():
    assert enhance("in", output=OUT, consistent=True, strength=0.0) == 0
    with pytest.raises(P2uieError, match=r"another --strength \(0.0\)"):
        enhance("in", output=OUT, consistent=True)
