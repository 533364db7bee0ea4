"""What a rewritten bag keeps, adds and names."""

import os
import shutil
import sqlite3

import cv2
import numpy as np
import pytest
import yaml
import zstandard
from bag_helpers import FRAMES, KINDS, contents, plain, record, run
from helpers import difference, dive, enhance
from mcap.reader import make_reader
from mcap.writer import Writer

from p2uie_edge.io.sampling import sample_frames
from p2uie_edge.pipelines.bag import BagOptions, enhance_bag


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *((kind, {}) for kind in KINDS),
        ("mcap", {"version": 9, "compression": "STORAGE"}),
        ("sqlite3", {"version": 9, "compression": "MESSAGE"}),
        ("sqlite3", {"compression": "FILE"}),
        ("ros1", {"compression": "BZ2"}),
        ("ros1", {"compression": "LZ4"}),
    ],
)
def test_everything_is_kept_and_the_enhanced_topic_is_added(tmp_path, enhancer, kind, options):
    source = record(tmp_path / "dive", kind, **options)
    before, after = contents(source), contents(output := run(source))
    assert set(after) == {*before, "/cam/enhanced/image", "/cam/enhanced/camera_info"}
    assert all(plain(after[name]) == plain(before[name]) for name in before)
    assert plain(after["/cam/enhanced/camera_info"])[1] == plain(before["/cam/camera_info"])[1]
    for (time, _, raw), (new_time, _, new) in zip(
        before["/cam/image_raw"][1], after["/cam/enhanced/image"][1], strict=True
    ):
        assert (new_time, repr(new.header), new.encoding) == (time, repr(raw.header), "bgr8")
        wanted = enhancer(raw.data.reshape(90, 160, 3), raw.header.stamp.sec + raw.header.stamp.nanosec * 1e-9)
        assert np.array_equal(new.data, wanted.ravel())
    if kind != "ros1":
        assert f"version: {options.get('version', 8)}" in (output / "metadata.yaml").read_text()
        assert after["/cam/enhanced/image"][0][3].offered_qos_profiles[0].reliability.name == "RELIABLE"
    assert len(list(sample_frames([source], 4))) == 4


def test_compressed_frames_and_only_the_new_topics(tmp_path):
    after = contents(run(record(tmp_path / "dive", "mcap", ["/cam/image_raw/compressed"]), only_enhanced=True))
    assert set(after) == {"/cam/enhanced/image/compressed", "/cam/enhanced/camera_info"}
    assert difference(cv2.imdecode(after["/cam/enhanced/image/compressed"][1][0][2].data, 1), dive()).mean() > 10


def test_several_cameras_are_listed_and_can_be_a_stereo_pair(tmp_path, capsys):
    eyes = ["/left/image_raw", "/right/image_raw"]
    source = record(tmp_path / "dive", "mcap", eyes)
    assert not run(source, 1).exists()
    assert "--topic /left/image_raw, --topic /right/image_raw" in capsys.readouterr().err
    after = contents(run(source, topic=eyes, stereo=True))
    left, right = (plain(after[f"/{eye}/enhanced/image"])[1] for eye in ("left", "right"))
    assert len(left) == FRAMES
    assert left == right


@pytest.mark.parametrize("kind", ["mcap", "sqlite3"])
def test_a_split_bag_with_no_metadata(tmp_path, kind):
    (tmp_path / "dive").mkdir()
    for part in range(11):
        (file,) = record(tmp_path / f".part{part}", kind, frames=[part]).glob(f".part{part}.*")
        shutil.move(file, tmp_path / f"dive/dive_{part}{file.suffix}")
    (tmp_path / f"dive/dive_11{file.suffix}").touch()  # opened just as the power went
    after = contents(run(tmp_path / "dive", 1))
    assert [message[2].metres for message in after["/depth"][1]] == [part / 2 for part in range(11)]
    assert len(after["/cam/enhanced/image"][1]) == 11


@pytest.mark.parametrize("kind", KINDS)
def test_a_bag_cut_off_gives_every_readable_message(tmp_path, capsys, kind):
    source = record(tmp_path / "dive", kind)
    before, file = contents(source), source
    if source.is_dir():
        (source / "metadata.yaml").unlink()
        (file,) = source.iterdir()
        file = file.rename(file.with_stem("dive_0"))  # as rosbag2 names it
    ninth = before["/cam/image_raw"][1][8][1]
    os.truncate(file, file.read_bytes().index(ninth[20_000:20_040]) // 4096 * 4096)
    after = contents(run(source, 1))
    assert "cut off" in capsys.readouterr().err
    assert plain(after["/cam/image_raw"])[1] == plain(before["/cam/image_raw"])[1][:8]
    assert len(after["/cam/enhanced/image"][1]) == 8


def test_messages_still_in_the_write_ahead_log_are_read_and_the_input_is_untouched(tmp_path):
    (file,) = record(tmp_path / "recording", "sqlite3").glob("*.db3")
    recorder = sqlite3.connect(file)
    recorder.executescript(
        "PRAGMA journal_mode = WAL;"
        "INSERT INTO messages SELECT id + 99, topic_id, timestamp + 1000000000, data FROM messages"
    )
    (file.parent / "metadata.yaml").unlink()
    source = shutil.copytree(file.parent, tmp_path / "dive")
    recorder.close()
    (source / "metadata.yaml").touch()
    before = {path: path.read_bytes() for path in source.iterdir()}
    assert len(contents(run(source))["/cam/enhanced/image"][1]) == 2 * FRAMES
    assert {path: path.read_bytes() for path in source.iterdir()} == before


def test_fewer_messages_than_the_metadata_lists_is_an_error(tmp_path, capsys):
    source = record(tmp_path / "dive", "sqlite3")
    metadata = yaml.safe_load((source / "metadata.yaml").read_text())
    metadata["rosbag2_bagfile_information"]["message_count"] += 5
    (source / "metadata.yaml").write_text(yaml.safe_dump(metadata))
    run(source, 1)
    assert "holds 36 messages, but its metadata lists 41" in capsys.readouterr().err


def test_a_bad_frame_is_kept_counted_and_skipped(tmp_path, capsys):
    after = contents(run(record(tmp_path / "dive", "mcap", bad=3), 1))
    assert "1 of its frames were not enhanced" in capsys.readouterr().err
    assert (len(after["/cam/image_raw"][1]), len(after["/cam/enhanced/image"][1])) == (FRAMES, FRAMES - 1)


def test_a_bag_is_never_written_over_itself_or_its_parent(tmp_path):
    source = record(tmp_path / "dive", "mcap")
    before = {path: path.read_bytes() for path in source.iterdir()}
    for output in source, tmp_path, source / "inside":
        assert enhance(source, output=output, overwrite=True) == 1
    assert {path: path.read_bytes() for path in source.iterdir()} == before


def test_other_files_and_folders_are_kept_and_the_rest_is_named(tmp_path, capsys):
    source = record(tmp_path / "dive", "mcap")
    (source / "calibration/left").mkdir(parents=True)
    kept = ["notes.txt", "dive.mcap.md5", ".pilot", "calibration/left/ost.yaml"]
    for name in kept:
        (source / name).write_text(name)
    (source / "site").symlink_to("..")
    (source / "gone").symlink_to("nowhere")
    os.mkfifo(source / "pipe")
    output = run(source)
    assert [(output / name).read_text() for name in kept] == kept
    assert (output / "site").resolve() == tmp_path
    notes = capsys.readouterr().out
    assert "left out gone (" in notes
    assert "left out pipe (" in notes


def test_a_topic_that_only_the_metadata_lists_stays_listed(tmp_path):
    source = record(tmp_path / "dive", "mcap")
    metadata = yaml.safe_load((source / "metadata.yaml").read_text())
    entries = metadata["rosbag2_bagfile_information"]["topics_with_message_count"]
    silent = {"topic_metadata": entries[1]["topic_metadata"] | {"name": "/spare/image_raw"}, "message_count": 0}
    entries.append(silent)
    (source / "metadata.yaml").write_text(yaml.safe_dump(metadata))
    written = yaml.safe_load((run(source) / "metadata.yaml").read_text())
    assert silent in written["rosbag2_bagfile_information"]["topics_with_message_count"]


def test_other_tables_are_kept_and_triggers_named(tmp_path, capsys):
    source = record(tmp_path / "dive", "sqlite3")
    database = sqlite3.connect(source / "dive.db3")
    database.executescript(
        """CREATE TABLE "dive log" (topic INTEGER, note TEXT); INSERT INTO "dive log" VALUES (2, 'wreck');
        CREATE VIEW noted AS SELECT name, note FROM "dive log" JOIN topics ON id = topic;
        CREATE TRIGGER stamp AFTER INSERT ON messages BEGIN DELETE FROM "dive log"; END;
        ALTER TABLE messages ADD COLUMN diver TEXT; UPDATE messages SET diver = 'Ama'; PRAGMA user_version = 7"""
    )
    database.close()
    database = sqlite3.connect(run(source) / "dive.db3")
    assert database.execute("SELECT * FROM noted").fetchall() == [("/cam/image_raw", "wreck")]
    assert database.execute("SELECT DISTINCT diver FROM messages").fetchall() == [("Ama",)]
    assert database.execute("PRAGMA user_version").fetchone() == (7,)
    database.close()
    assert "left out the trigger stamp" in capsys.readouterr().out


def test_attachments_and_metadata_are_kept_and_private_records_named(tmp_path, capsys):
    with (record(tmp_path / "plain", "mcap") / "plain.mcap").open("rb") as file:
        schema, channel, message = next(make_reader(file).iter_messages("/cam/image_raw"))
    with (source := tmp_path / "dive.mcap").open("wb") as file:
        writer = Writer(file)
        writer.start("ros2")
        writer.add_attachment(1, 2, "ost.yaml", "text/yaml", b"fx: 900")
        writer.add_metadata("vehicle", {"name": "Ama"})
        file.write(b"\x81" + (2).to_bytes(8, "little") + b"hi")
        schema_id = writer.register_schema(schema.name, schema.encoding, schema.data)
        writer.add_message(
            writer.register_channel(channel.topic, "cdr", schema_id, {"lens": "4"}), 5, message.data, 4, 9
        )
        writer.finish()
    with run(source).open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        assert [(item.name, item.data) for item in reader.iter_attachments()] == [("ost.yaml", b"fx: 900")]
        assert [item.metadata for item in reader.iter_metadata()] == [{"name": "Ama"}]
        found = [(c.metadata, m.publish_time, m.sequence) for _, c, m in reader.iter_messages()]
    assert found == [({"lens": "4"}, 4, 9)] * 2
    assert "left out private MCAP records of type 0x81" in capsys.readouterr().out


def test_the_inner_copy_of_the_metadata_is_a_loss_only_without_metadata_yaml(tmp_path, capsys):
    source = record(tmp_path / "dive", "mcap")
    run(source)
    assert "left out" not in capsys.readouterr().out
    run(shutil.copy(source / "dive.mcap", tmp_path / "alone.mcap"))
    assert "left out the copy of metadata.yaml" in capsys.readouterr().out


def test_a_ros1_bag_that_was_converted_to_mcap(tmp_path):
    before = contents(record(tmp_path / "dive", "ros1"))["/cam/image_raw"][1]
    with (source := tmp_path / "dive.mcap").open("wb") as file:
        writer = Writer(file)
        writer.start("ros1")
        schema = writer.register_schema("sensor_msgs/Image", "ros1msg", b"")
        channel = writer.register_channel("/cam/image_raw", "ros1", schema)
        for time, data, _ in before:
            writer.add_message(channel, time, data, time)
        writer.finish()
    with run(source).open("rb") as file:
        new = [message.data for _, _, message in make_reader(file).iter_messages("/cam/enhanced/image")]
    assert new == [data for _, data, _ in contents(run(tmp_path / "dive.bag"))["/cam/enhanced/image"][1]]


def test_a_bag_folder_may_be_named_like_a_ros1_bag(tmp_path, enhancer):
    source = record(tmp_path / "dive", "sqlite3").rename(tmp_path / "dive.bag")
    assert enhance_bag(source, tmp_path / "out.bag", lambda: enhancer, BagOptions(), lambda *_: None).frames == FRAMES
    assert len(contents((tmp_path / "out.bag").rename(tmp_path / "out"))["/cam/enhanced/image"][1]) == FRAMES


def test_compressed_splits_are_unpacked_one_at_a_time_beside_the_result(tmp_path, enhancer):
    (source := tmp_path / "dive").mkdir()
    for part in range(3):
        (file,) = record(tmp_path / f"part{part}", "sqlite3", frames=[2 * part, 2 * part + 1]).glob("*.db3")
        (source / f"dive_{part}.db3.zstd").write_bytes(zstandard.compress(file.read_bytes()))
    (disk := tmp_path / "disk").mkdir()
    unpacked = set()

    def look(*_):
        unpacked.add(tuple(path.name for path in disk.glob(".*/*.db3")))

    assert enhance_bag(source, disk / "out", lambda: enhancer, BagOptions(), look).frames == 6
    assert unpacked == {("dive_0.db3",), ("dive_1.db3",), ("dive_2.db3",)}
    assert [path.name for path in disk.iterdir()] == ["out"]


@pytest.mark.parametrize("kind", ["mcap", "sqlite3"])
def test_an_enhanced_split_in_a_bags_folder_is_no_part_of_the_bag(tmp_path, kind):
    source = record(tmp_path / "dive", kind)
    (split,) = (path for path in source.iterdir() if path.suffix != ".yaml")
    assert enhance(split, output=None) == 0
    output, other = run(source), split.with_stem("dive_enhanced")
    assert {len(messages) for _, messages in contents(output).values()} == {FRAMES}
    assert (output / other.name).read_bytes() == other.read_bytes()
