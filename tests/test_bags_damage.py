"""Damage in the middle of a bag is reported, and costs only what it touches."""

import os
import sqlite3

import numpy as np
import pytest
from bag_helpers import FRAMES, contents, overwrite, plain, record, run
from mcap.reader import make_reader
from mcap.writer import CompressionType, Writer

from p2uie_edge.errors import P2uieError
from p2uie_edge.io.bags.bag import Bag

CAMERA, ENHANCED = "/cam/image_raw", "/cam/enhanced/image"


def small_chunks(tmp_path, compression):
    """An MCAP with one frame in each chunk. Returns it, with its frames and its chunks."""
    with (record(tmp_path / "plain", "mcap") / "plain.mcap").open("rb") as file:
        found = list(make_reader(file).iter_messages(CAMERA))
    with (path := tmp_path / "dive.mcap").open("wb") as file:
        writer, schema = Writer(file, 20_000, CompressionType[compression]), found[0][0]
        writer.start("ros2")
        channel = writer.register_channel(CAMERA, "cdr", writer.register_schema(schema.name, "ros2msg", schema.data))
        for _, _, message in found:
            writer.add_message(channel, message.log_time, message.data, message.log_time)
        writer.add_attachment(1, 2, "ost.yaml", "text/yaml", b"fx: 900")
        writer.finish()
    with path.open("rb") as file:
        return path, [message.data for _, _, message in found], make_reader(file).get_summary().chunk_indexes


def frames_in(path, topic=CAMERA):
    with path.open("rb") as file:
        return [message.data for _, _, message in make_reader(file, validate_crcs=True).iter_messages(topic)]


@pytest.mark.parametrize("compression", ["NONE", "ZSTD", "LZ4"])
@pytest.mark.parametrize(("chunk", "offset"), [(0, 0), (5, 0), (5, 1), (5, 5000)])
def test_an_mcap_loses_only_the_damaged_chunk(tmp_path, capsys, compression, chunk, offset):
    source, frames, chunks = small_chunks(tmp_path, compression)
    overwrite(source, chunks[chunk].chunk_start_offset + offset, b"\xee" * 100 if offset else bytes(100))
    output = run(source, 1)
    assert "damaged" in capsys.readouterr().err
    assert frames_in(output) == frames[:chunk] + frames[chunk + 1 :]
    assert len(frames_in(output, ENHANCED)) == FRAMES - 1


def test_a_damaged_attachment_is_not_passed_on_as_sound(tmp_path, capsys):
    source, frames, _ = small_chunks(tmp_path, "ZSTD")
    overwrite(source, source.read_bytes().index(b"fx: 900"), b"fx: 100")
    output = run(source, 1)
    assert "left out the attachment ost.yaml" in capsys.readouterr().out
    assert frames_in(output) == frames
    assert b"fx: 100" not in output.read_bytes()


def test_an_mcap_with_no_index_goes_on_after_a_bad_checksum(tmp_path):
    source, frames, chunks = small_chunks(tmp_path, "ZSTD")
    overwrite(source, chunks[3].chunk_start_offset + 5000, bytes(100))
    os.truncate(source, chunks[10].chunk_start_offset + 100)
    assert frames_in(run(source, 1)) == frames[:3] + frames[4:10]


@pytest.mark.parametrize(("kind", "compression"), [("mcap", "STORAGE"), ("ros1", "LZ4")])
def test_a_compressed_chunk_that_is_cut_off_gives_its_beginning(tmp_path, kind, compression):
    source = record(tmp_path / "dive", kind, compression=compression)
    before, file = plain(contents(source)[CAMERA])[1], source / "dive.mcap" if source.is_dir() else source
    os.truncate(file, file.stat().st_size * 3 // 4)
    after = plain(contents(run(source, 1))[CAMERA])[1]
    assert len(after) >= FRAMES // 2
    assert after == before[: len(after)]


@pytest.mark.parametrize("compression", [None, "LZ4", "BZ2"])
def test_a_ros1_bag_keeps_the_chunks_after_the_damage(tmp_path, capsys, compression):
    source = record(tmp_path / "dive", "ros1", frames=range(60), compression=compression)  # 24 frames a chunk
    before, data = plain(contents(source)[CAMERA])[1], source.read_bytes()
    second_chunk = data.index(b"compression=", data.index(b"compression=") + 1)
    overwrite(source, second_chunk - 20, bytes(4096))
    after = contents(run(source, 1))
    assert "damaged" in capsys.readouterr().err
    assert plain(after[CAMERA])[1] == before[:24] + before[48:]
    assert len(after[ENHANCED][1]) == 36


def test_sqlite_keeps_the_rows_after_a_damaged_page(tmp_path, capsys):
    source = record(tmp_path / "dive", "sqlite3")
    before, file = plain(contents(source)[CAMERA])[1], source / "dive.db3"
    overwrite(file, file.read_bytes().index(before[4][1][20_000:20_040]) // 4096 * 4096, bytes(4096))
    after = contents(run(source, 1))
    assert "damaged" in capsys.readouterr().err
    assert plain(after[CAMERA])[1] == before[:4] + before[5:]


@pytest.mark.parametrize("metadata", [True, False])
def test_one_bad_compressed_message_costs_one_message(tmp_path, capsys, metadata):
    source = record(tmp_path / "dive", "sqlite3", compression="MESSAGE")
    before, database = plain(contents(source)[CAMERA])[1], sqlite3.connect(source / "dive.db3")
    with database:
        database.execute("UPDATE messages SET data = substr(data, 1, 500) WHERE timestamp = ?", [before[4][0]])
    database.close()
    if not metadata:
        (source / "metadata.yaml").write_text("")
    after = contents(run(source, 1))
    assert "1 of its compressed messages" in capsys.readouterr().err
    assert plain(after[CAMERA])[1] == before[:4] + before[5:]
    assert len(after["/depth"][1]) == FRAMES


@pytest.mark.parametrize("kind", ["mcap", "sqlite3", "ros1"])
def test_noise_anywhere_gives_messages_or_a_clear_error(tmp_path, kind):
    source = record(tmp_path / "dive", kind, ["/cam/image_raw/compressed"], frames=range(3))
    file = source if kind == "ros1" else next(source.glob("dive.*"))
    data, random, readable = file.read_bytes(), np.random.default_rng(0), 0
    for position in random.integers(0, len(data), 40):
        file.write_bytes(data)
        overwrite(file, position, random.bytes(30))
        try:
            bag = Bag(file)
        except P2uieError:
            continue
        readable += bool(list(bag.messages("/depth")))
        bag.close()
    assert readable >= 25
