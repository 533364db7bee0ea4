"""Where outputs go, and that nothing is ever lost."""

import itertools
import shutil
import signal
import subprocess
import time

import cv2
import numpy as np
import pytest
from folder_helpers import listing, photo
from helpers import P2UIE, dive, enhance, ffmpeg, isolated, p2uie, read_frames
from skimage.color import deltaE_cie76, rgb2lab

from p2uie_edge import P2uieError
from p2uie_edge.io.files import DEMO_CLIP


def test_a_real_folder_with_a_bad_file_then_a_rerun(tmp_path):
    good = ["IMG 1.JPG", "IMG 1.png", "récif/[red]plongée 2.jpeg"]
    for index, name in enumerate(good):
        photo(tmp_path / name, 20 * index)
    for stray in "._IMG 1.JPG", "Thumbs.db", "broken.jpg":
        (tmp_path / stray).write_bytes(b"\0\5\26\7")
    first = p2uie("enhance", tmp_path, "-o", tmp_path / "out", code=1)
    assert listing(tmp_path / "out") == good
    assert "Enhanced 3 photos" in first.stdout
    assert first.stderr == f"p2uie: {tmp_path / 'broken.jpg'}: not a readable photo\n"

    alone = photo(tmp_path / ".elsewhere/one.png", 20)
    enhance(alone, output=None)
    assert alone.with_name("one_enhanced.png").read_bytes() == (tmp_path / "out/IMG 1.png").read_bytes()

    (tmp_path / "broken.jpg").unlink()
    (tmp_path / "out/IMG 1.png").unlink()
    second = p2uie("enhance", tmp_path, "-o", tmp_path / "out")
    assert "Enhanced 1 photo" in second.stdout
    assert "Skipped 2" in second.stdout
    assert listing(tmp_path / "out") == good


def test_an_existing_output_is_refused_until_overwrite(tmp_path, capsys):
    source, output = photo(tmp_path / "a.jpg"), tmp_path / "b.jpg"
    output.write_text("mine")
    assert enhance(source, output=output) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert output.read_text() == "mine"
    assert enhance(source, output=output, overwrite=True) == 0
    assert cv2.imread(str(output)).shape == (90, 160, 3)


@pytest.mark.parametrize("way", ["itself", "its folder", "symlink", "hard link", "another input"])
def test_an_input_is_never_overwritten(tmp_path, way):
    source, other = photo(tmp_path / "a.jpg"), photo(tmp_path / "more/a.jpg", 50)
    before = source.read_bytes(), other.read_bytes()
    (tmp_path / "symlink.jpg").symlink_to(source)
    (tmp_path / "hard link.jpg").hardlink_to(source)
    output = {"itself": source, "its folder": tmp_path, "another input": other.parent}.get(way, tmp_path / f"{way}.jpg")
    assert enhance(source, *[other] * (way == "another input"), output=output, overwrite=True) == 1
    assert (source.read_bytes(), other.read_bytes()) == before


def test_a_folder_is_not_enhanced_onto_itself_and_names_do_not_collide(tmp_path, capsys):
    first, second = photo(tmp_path / "one/a.jpg"), photo(tmp_path / "two/a.jpg")
    with pytest.raises(P2uieError, match="never overwritten"):
        enhance(first.parent, output=first.parent, overwrite=True)
    assert enhance(first, second, output=tmp_path / "out") == 1
    assert "same name" in capsys.readouterr().err
    assert enhance(first.parent, second.parent, output=tmp_path / "both") == 0
    assert listing(tmp_path / "both") == ["one/a.jpg", "two/a.jpg"]


def test_consistent_overlaps_agree_and_the_balance_is_kept(tmp_path, data):
    scene = read_frames(data / "dev/clips/coral_reef_1080p.mp4", 1)[0]
    (tmp_path / "in").mkdir()
    for index, light in enumerate([(1, 1, 1), (0.97, 0.94, 0.9), (1, 1.03, 1.1), (0.92, 0.92, 0.92)]):
        crop = (scene[300:900, 350 * index : 350 * index + 700] * 0.8 + 20) * light
        cv2.imwrite(str(tmp_path / f"in/{index}.png"), crop.round().astype(np.uint8))

    def disagreement(folder):
        photos = [rgb2lab(cv2.imread(str(tmp_path / f"{folder}/{index}.png"))[..., ::-1]) for index in range(4)]
        gaps = [deltaE_cie76(a[:, 350:], b[:, :350]).mean() for a, b in itertools.pairwise(photos)]
        return np.mean(gaps) / np.mean([photo[..., 0].std() for photo in photos])

    assert enhance(tmp_path / "in", output=tmp_path / "out", consistent=True) == 0
    assert disagreement("out") <= disagreement("in")
    before, after = (cv2.imread(str(tmp_path / folder / "2.png")).mean(axis=(0, 1)) for folder in ("in", "out"))
    assert np.ptp(after) < 0.6 * np.ptp(before)

    whole = (tmp_path / "out/2.png").read_bytes()
    (tmp_path / "out/2.png").unlink()
    enhance(tmp_path / "in", output=tmp_path / "out", consistent=True)
    enhance(tmp_path / "in/2.png", output=tmp_path / "later.png", balance=tmp_path / "out/p2uie-balance.json")
    assert (tmp_path / "out/2.png").read_bytes() == (tmp_path / "later.png").read_bytes() == whole


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stop_leaves_no_partial_file_under_its_name(tmp_path, number):
    ffmpeg("-stream_loop", 100, "-i", DEMO_CLIP, "-c", "copy", tmp_path / "long.mp4")
    child = subprocess.Popen(
        [*P2UIE, "enhance", tmp_path / "long.mp4", "-o", tmp_path / "out/a.mp4"], stderr=subprocess.PIPE
    )
    while child.poll() is None and not list(tmp_path.glob("out/.*")):
        time.sleep(0.05)
    child.send_signal(number)
    assert b"Traceback" not in child.communicate(timeout=60)[1]
    assert child.returncode
    assert not (tmp_path / "out/a.mp4").exists()
    assert number == signal.SIGKILL or not listing(tmp_path / "out")


@pytest.mark.parametrize("source", ["video", "photo"])
def test_a_full_disk_is_named_and_leaves_nothing(tmp_path, source):
    (tmp_path / "small").mkdir()
    cv2.imwrite(str(tmp_path / "a.png"), dive(640, 360))
    script = 'mount -t tmpfs -o size=64k tmpfs "$0" && "$@" -o "$0"; echo "exit $? left:$(ls -A "$0")"'
    command = [
        "bash",
        "-c",
        script,
        tmp_path / "small",
        *P2UIE,
        "enhance",
        DEMO_CLIP if source == "video" else tmp_path / "a.png",
    ]
    result = subprocess.run(isolated(command), capture_output=True, text=True)
    assert result.stdout.endswith("exit 1 left:\n")
    assert "disk is full" in result.stderr
    assert len(result.stderr.splitlines()) == 1


def peak_megabytes(*arguments):
    child = subprocess.Popen([*P2UIE, "enhance", *arguments], stdout=subprocess.DEVNULL)
    peak = 0
    while child.poll() is None:
        with open(f"/proc/{child.pid}/status") as status:
            peak = max([peak, *(int(line.split()[1]) for line in status if line.startswith("VmHWM"))])
        time.sleep(0.02)
    assert child.returncode == 0
    return peak / 1024


def test_memory_is_flat_at_ten_times_the_length(tmp_path):
    ffmpeg("-stream_loop", 9, "-i", DEMO_CLIP, "-c", "copy", tmp_path / "long.mp4")
    assert peak_megabytes(tmp_path / "long.mp4") < peak_megabytes(DEMO_CLIP, "-o", tmp_path / "short.mp4") + 25
    cv2.imwrite(str(tmp_path / "a.jpg"), dive(1280, 720))
    for count in 15, 150:
        (tmp_path / str(count)).mkdir()
        for index in range(count):
            shutil.copy(tmp_path / "a.jpg", tmp_path / f"{count}/{index}.jpg")
    assert peak_megabytes(tmp_path / "150") < peak_megabytes(tmp_path / "15") + 25


def test_a_note_that_fits_many_photos_is_printed_once_with_their_count(tmp_path, capsys):
    for index in range(5):
        cv2.imwrite(str(tmp_path / f"{index}.png"), np.zeros((8, 8, 4), np.uint8))
    assert enhance(tmp_path, output=tmp_path / "out") == 0
    first, rest = capsys.readouterr().err.splitlines()
    assert first.startswith(f"{tmp_path / '0.png'}: every pixel is transparent")
    assert rest.startswith("4 more photos: every pixel is transparent")
