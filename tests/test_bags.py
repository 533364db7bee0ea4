"""Bags are written and read back with rosbags' own writers and readers."""

import os
import shutil
import sqlite3

import cv2
import numpy as np
import pytest
import yaml
from helpers import difference, dive, enhance
from rosbags import interfaces, rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from p2uie_edge.io.sampling import frames_of

FRAMES, START = 12, 1_700_000_000_123_456_789
KINDS = ["mcap", "sqlite3", "ros1"]
FOREVER = interfaces.QosTime(0, 0)
BEST_EFFORT = interfaces.Qos(
    interfaces.QosHistory.KEEP_LAST, 5, interfaces.QosReliability.BEST_EFFORT, interfaces.QosDurability.VOLATILE,
    FOREVER, FOREVER, interfaces.QosLiveliness.AUTOMATIC, FOREVER, False,
)  # fmt: skip


def record(path, kind, cameras=("/cam/image_raw",), frames=range(FRAMES), version=8, compression=None, bad=None):
    ros1 = kind == "ros1"
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    store.register(get_types_from_msg("float64 metres", "rov_msgs/msg/Depth"))
    types, path = store.types, path.with_suffix(".bag" if ros1 else "")
    writer = (
        rosbag1.Writer(path)
        if ros1
        else rosbag2.Writer(path, version=version, storage_plugin=rosbag2.StoragePlugin[kind.upper()])
    )
    if compression:
        writer.set_compression(
            *(
                [writer.CompressionFormat[compression]]
                if ros1
                else [rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD]
            )
        )
    connections = {}

    def write(topic, time, message):
        if topic not in connections:
            extra = {"latching": 1} if ros1 else {"offered_qos_profiles": [BEST_EFFORT]}
            connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store, **extra)
        writer.write(
            connections[topic],
            time,
            (store.serialize_ros1 if ros1 else store.serialize_cdr)(message, message.__msgtype__),
        )

    with writer:
        for index in frames:
            time = START + index * 33_333_333
            stamp = types["builtin_interfaces/msg/Time"](*divmod(time - 5_000_000, 10**9))
            header = types["std_msgs/msg/Header"](*[index] * ros1, stamp, "optical")
            write("/depth", time, types["rov_msgs/msg/Depth"](index / 2))
            for camera in cameras:
                pixels = dive(index=index)
                if camera.endswith("compressed"):
                    write(
                        camera,
                        time + 1,
                        types["sensor_msgs/msg/CompressedImage"](
                            header, "jpeg", cv2.imencode(".jpg", pixels)[1].ravel()
                        ),
                    )
                else:
                    data = pixels.ravel()[: 99 if index == bad else None]
                    write(camera, time + 1, types["sensor_msgs/msg/Image"](header, 90, 160, "bgr8", 0, 480, data))
                roi = types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
                info = types["sensor_msgs/msg/CameraInfo"](
                    header, 90, 160, "plumb_bob", np.zeros(5), np.ones(9), np.ones(9), np.ones(12), 0, 0, roi
                )
                write(f"/{camera.split('/')[1]}/camera_info", time + 2, info)
    return path


def contents(path):
    """Each topic's connection details, and its messages as time, bytes and value."""
    with AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as reader:
        topics = {c.topic: ((c.msgtype, c.msgdef, c.digest, c.ext), []) for c in reader.connections}
        for connection, time, data in reader.messages():
            topics[connection.topic][1].append((time, bytes(data), reader.deserialize(data, connection.msgtype)))
        assert reader.message_count == sum(len(messages) for _, messages in topics.values())
    return topics


def plain(topic):
    return topic[0], [message[:2] for message in topic[1]]


def run(source, code=0, **options):
    output = source.with_stem("out")
    assert enhance(source, output=output, **options) == code
    return output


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
    assert len(list(frames_of(source, 4))) == 4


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
