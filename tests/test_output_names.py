"""Inputs and other people's files survive, however an output is named."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
from folder_helpers import listing, photo, snapshot
from helpers import enhance, ffmpeg, p2uie, probe
from rosbags import rosbag2
from test_bags import record

from p2uie_edge import Enhancer, P2uieError
from p2uie_edge.io.files import DEMO_CLIP
from p2uie_edge.pipelines.batch import Batch
from p2uie_edge.pipelines.plan import make_plan


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def bag(name, kind="mcap"):
    return record(Path(name), kind, frames=range(2))


def enhanced_frames(folder):
    with rosbag2.Reader(folder) as reader:
        return sum(connection.topic == "/cam/enhanced/image" for connection, _, _ in reader.messages())


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("output", ["new/../in/a.jpg", "in/new/..", "new/../link/", "deep/../a.jpg"])
def test_dots_and_links_do_not_hide_an_input(tmp_path, capsys, output, overwrite):
    source = photo(Path("in/a.jpg"))
    Path("in/sub").mkdir()
    Path("link").symlink_to("in")
    Path("deep").symlink_to("in/sub")
    before = snapshot(tmp_path)
    assert enhance(source, output=output, overwrite=overwrite) == 1
    assert "this is an input" in capsys.readouterr().err
    assert snapshot(tmp_path) == before
    assert not list(tmp_path.rglob("new"))


def test_dots_do_not_hide_an_existing_output():
    Path("b.jpg").write_text("mine")
    assert enhance(photo(Path("a.jpg")), output="new/../b.jpg") == 1
    assert Path("b.jpg").read_text() == "mine"


def test_a_spelling_with_an_inode_of_its_own_is_still_the_input(capsys):
    """What a case-insensitive driver that numbers each spelling shows."""
    shutil.copy2(photo(Path("a.jpg")), "A.JPG")
    assert enhance("a.jpg", output="A.JPG", overwrite=True) == 1
    assert "this is an input" in capsys.readouterr().err


def test_a_balance_is_an_input_too(capsys):
    Path("b.png").write_text('{"format": 1, "matrix": [[1, 0, 0], [0, 1, 0], [0, 0, 1]], "offset": [0, 0, 0]}')
    assert enhance(photo(Path("a.png")), output="b.png", balance=Path("b.png"), overwrite=True) == 1
    assert "this is an input" in capsys.readouterr().err


def test_originals_inside_the_input_are_not_taken_for_old_results(tmp_path):
    for index, name in enumerate(["in/a.jpg", "in/day2/a.jpg", "in/day2/b.jpg"]):
        photo(Path(name), index)
    before = snapshot(tmp_path)
    with pytest.raises(P2uieError, match=r"other footage, such as b\.jpg"):
        enhance("in", output="in/day2", overwrite=True)
    assert snapshot(tmp_path) == before
    assert [enhance("in", output="in/out", overwrite=True) for _ in range(2)] == [0, 0]


def test_the_files_of_an_input_bag_are_inputs():
    source = bag("dive")
    Path("loose").mkdir()
    loose = shutil.copy(next(source.glob("*.mcap")), "loose")
    before = snapshot(source)
    assert enhance(source, loose, photo(Path("a.jpg")), output="dive/", overwrite=True) == 1
    assert snapshot(source) == before


def test_an_output_bag_that_holds_an_input_is_not_replaced(capsys):
    assert enhance(bag("dive"), output="out/dive") == 0
    inside = next(Path("out/dive").glob("*.mcap"))
    before = inside.read_bytes()
    enhance("dive", inside, output="out", overwrite=True)
    assert "it holds an input" in capsys.readouterr().err
    assert inside.read_bytes() == before


def test_a_folder_that_holds_a_numbered_mcap_is_written_into():
    shutil.copy(next(bag("dive1").glob("*.mcap")), "dive1_0.mcap")
    assert enhance("dive1_0.mcap", output="results/") == 0
    Path("results/notes.txt").write_text("mine")
    before = snapshot(Path("results"))
    assert enhance(bag("dive2"), output="results/", overwrite=True) == 0
    assert before.items() < snapshot(Path("results")).items()
    assert enhanced_frames(Path("results/dive2")) == 2


def test_overwrite_replaces_an_enhanced_bag_but_no_recording_and_no_other_file(capsys):
    first, second = bag("first"), bag("second", "sqlite3")
    before = snapshot(second)
    assert enhance(first, output=second, overwrite=True) == 1
    assert "not an enhanced bag" in capsys.readouterr().err
    assert snapshot(second) == before

    assert enhance(first, output="out") == 0
    mine = ["ctd/1.csv", "notes.txt", "sonar.mcap"]
    Path("out/ctd").mkdir()
    for name in mine:
        Path("out", name).write_text("mine")
    assert enhance(second, output="out/", overwrite=True) == 0
    assert listing(Path("out")) == sorted([*mine, *listing(second)])
    assert enhanced_frames(Path("out")) == 2


@pytest.mark.parametrize(
    ("source", "output", "result"),
    [("in/a.bag", None, "in/a.bag_enhanced"), ("in/a.bag", "b.bag", "b.bag"), ("in", "out", "out/a.bag")],
)
def test_a_bag_folder_may_end_in_bag(source, output, result):
    Path("in").mkdir()
    bag("a").rename("in/a.bag")
    assert [enhance(source, output=output, overwrite=True) for _ in range(2)] == [0, 0]
    assert enhanced_frames(Path(result)) == 2


@pytest.mark.parametrize("when", ["before the job", "during the job"])
@pytest.mark.parametrize("overwrite", [False, True])
def test_a_file_that_appears_after_planning_is_not_replaced(when, overwrite):
    ffmpeg("-i", DEMO_CLIP, "-frames:v", 2, "-s", "64x48", "a.mp4")
    output = Path("out/a.mp4")
    output.parent.mkdir()
    if overwrite:
        output.write_text("old")
    batch = Batch(make_plan([Path("a.mp4")], output, overwrite), Enhancer, 1)
    if when == "before the job":
        output.write_text("theirs")

    def progress(done, total):
        if when == "during the job":
            output.write_text("theirs")

    ((_, error),) = batch.run(lambda title: progress)
    assert "written after this run began" in error
    assert snapshot(output.parent) == {"a.mp4": b"theirs"}


def test_a_linked_folder_is_found_under_its_own_name():
    for name in "in/day2/a.jpg", "in/.store/b.jpg", "disk/c.jpg":
        photo(Path(name))
    for link, target in {"current": "day2", "kept": ".store", "more": "../disk", "day2/loop": ".."}.items():
        Path("in", link).symlink_to(target)
    assert enhance("in", output="out") == 0
    assert listing(Path("out")) == ["day2/a.jpg", "kept/b.jpg", "more/c.jpg"]


def test_a_photo_that_cannot_be_written_gains_a_suffix():
    for name in "a.HEIC", "a.jpg":
        photo(Path("in/x.jpg")).rename(f"in/{name}")
    assert [job.output for job in make_plan([Path("in")], Path("out"), False).jobs] == [
        Path("out/a.HEIC.jpg"),
        Path("out/a.jpg"),
    ]
    assert make_plan([Path("in/a.HEIC")], None, False).jobs[0].output == Path("in/a.HEIC_enhanced.jpg")


def test_the_longest_names():
    names = [f"{'é' * 125}{end}.jpg" for end in "12"]
    for name in names:
        photo(Path(name))
    assert enhance(*names, output="out") == enhance(*names, output=None) == 0
    assert listing(Path("out")) == names
    assert len(list(Path().glob("é*_enhanced.jpg"))) == 2


def test_a_latin_1_name():
    name = os.fsdecode(b"r\xe9cif.jpg")
    photo(Path(name))
    assert "Enhanced 1 photo" in p2uie("enhance", name, "-o", "out/", env={"PYTHONIOENCODING": "utf-8:strict"}).stdout
    assert cv2.imdecode(np.fromfile(Path("out", name), "uint8"), 1).shape == (90, 160, 3)


def test_an_unknown_kind_comes_with_a_command_that_converts_it(capsys):
    name = "-it's $HOME.bin"
    ffmpeg("-i", DEMO_CLIP, "-frames:v", 2, "-s", "64x48", "-f", "nut", f"./{name}")
    assert enhance(name, output=None) == 1
    command = capsys.readouterr().err.partition("with: ")[2]
    assert shlex.split(command)[0] == "ffmpeg"
    subprocess.run(command, shell=True, check=True, capture_output=True, stdin=subprocess.DEVNULL)
    assert enhance(f"{name}.mp4", output="out.mp4") == 0
    assert probe("out.mp4")["streams"][0]["nb_frames"] == "2"


def test_a_refused_kind_comes_with_a_command_that_names_it(capsys):
    Path("dive 1.CR2").write_text("raw")
    assert enhance("dive 1.CR2", output=None) == 1
    assert shlex.split(capsys.readouterr().err.partition("with: ")[2])[-1] == "./dive 1.CR2"


def test_names_that_differ_only_in_case_are_both_written():
    names = ["A.PNG", "A.png", "a.PNG", "a.png"]
    for index, name in enumerate(names):
        photo(Path("in", name), index)
    assert enhance("in", output="out", threads=4) == 0
    assert listing(Path("out")) == names
