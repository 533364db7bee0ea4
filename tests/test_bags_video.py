"""Video in CompressedVideo messages. FFmpeg's own programs make the input and check the result."""

import struct
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from bag_helpers import START, contents, run
from google.protobuf import descriptor_pb2, message_factory, timestamp_pb2
from helpers import difference, ffmpeg, probe
from mcap.reader import make_reader
from mcap.writer import Writer
from rosbags import rosbag2
from rosbags.typesys import Stores, get_typestore
from videos import X265, enhanced, pictures, short, video

from p2uie_edge.io.files import DEMO_CLIP
from p2uie_edge.io.sampling import sample_frames

FRAMES, PERIOD = 40, 33_333_333
TOPIC, ENHANCED = "video/cam/stream", "video/cam/enhanced/video"
RAW = {"h264": "h264", "h265": "hevc"}


def packets_of(tmp_path, format, b_frames=0):
    encoder = {"h264": "x264", "h265": "x265"}[format]
    settings = f"keyint=10:min-keyint=10:scenecut=0:bframes={b_frames}:repeat-headers=1:open-gop=0"
    path = tmp_path / f"camera.{RAW[format]}"
    ffmpeg(
        "-i", DEMO_CLIP, "-frames:v", FRAMES, "-s", "160x96", "-c:v", f"lib{encoder}", "-preset", "veryfast",
        "-crf", 18, f"-{encoder}-params", settings, path,
    )  # fmt: skip
    data, ends = path.read_bytes(), np.cumsum([int(p["size"]) for p in probe(path, "-show_packets")["packets"]])
    return [data[start:end] for start, end in pairwise([0, *ends])]


def cdr(time, data, format):
    body = struct.pack("<iII", *divmod(time, 10**9), 8) + b"vehicle\0" + struct.pack("<I", len(data)) + data
    return b"\0\1\0\0" + body + bytes(-len(body) % 4) + struct.pack("<I", len(format) + 1) + format.encode() + b"\0"


def from_cdr(message):
    seconds, nanoseconds, _, frame_id, length = struct.unpack_from("<iII8sI", message, 4)
    assert frame_id == b"vehicle\0"
    return seconds * 10**9 + nanoseconds, message[28 : 28 + length], message[-5:-1].decode()


def record(
    path,
    messages,
    encoding="cdr",
    schema=b"builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format",
):
    """As BlueOS does: no profile, no slash before the topic, and JSON telemetry beside it."""
    with path.open("wb") as file:
        writer = Writer(file)
        writer.start()
        kind = writer.register_schema("foxglove.CompressedVideo", "ros2msg" if encoding == "cdr" else encoding, schema)
        video = writer.register_channel(TOPIC, encoding, kind)
        depth = writer.register_channel("mavlink/depth", "json", writer.register_schema("Depth", "jsonschema", b"{}"))
        for index, message in enumerate(messages):
            writer.add_message(video, START + index * PERIOD, message, START + index * PERIOD)
            writer.add_message(depth, START + index * PERIOD, b'{"metres": 3}', 0)
        writer.finish()
    return path


def blueos(tmp_path, packets, format="h264"):
    return record(tmp_path / "dive.mcap", [cdr(START + i * PERIOD, data, format) for i, data in enumerate(packets)])


def messages(path, topic):
    with path.open("rb") as file:
        return [message.data for _, _, message in make_reader(file).iter_messages(topic)]


def played(path, packets):
    path.write_bytes(b"".join(packets))
    return np.frombuffer(ffmpeg("-i", path, "-f", "rawvideo", "-pix_fmt", "bgr24", "-"), np.uint8).reshape(
        -1, 96, 160, 3
    )


@pytest.mark.parametrize(("format", "b_frames"), [("h264", 0), ("h265", 0), ("h264", 3)])
def test_the_result_is_video_as_foxglove_asks(tmp_path, enhancer, format, b_frames):
    packets, stream = packets_of(tmp_path, format, b_frames), tmp_path / f"stream.{RAW[format]}"
    output = run(source := blueos(tmp_path, packets, format))
    assert all(messages(output, topic) == messages(source, topic) for topic in (TOPIC, "mavlink/depth"))
    stamps, new, formats = zip(*map(from_cdr, messages(output, ENHANCED)), strict=True)
    assert list(stamps) == [START + index * PERIOD for index in range(FRAMES)]
    assert set(formats) == {format}
    before, after = played(stream, packets), played(stream, new)
    wanted = [enhancer(frame, index / 30) for index, frame in enumerate(before)]
    assert difference(after, wanted).mean() < 4 < difference(after, before).mean() / 3
    frames = probe(stream, "-show_frames")["frames"]
    assert {frame["pict_type"] for frame in frames} == {"I", "P"}
    assert [int(frame["pkt_size"]) for frame in frames] == pytest.approx([len(data) for data in new], abs=1)
    last_key = max(index for index, frame in enumerate(frames) if frame["key_frame"])
    assert last_key > 0
    assert np.array_equal(played(stream, new[last_key:]), after[last_key:])  # a player can start there
    assert [sample.index for sample in sample_frames([source], 4)] == [0, 10, 20, 30]


@pytest.mark.parametrize("format", ["h264", "h265"])
def test_a_recording_may_start_between_key_frames(tmp_path, capsys, format):
    output = run(blueos(tmp_path, packets_of(tmp_path, format)[4:], format))
    assert "before its first key frame, not enhanced: 6" in capsys.readouterr().out
    assert [from_cdr(data)[0] for data in messages(output, ENHANCED)] == [START + i * PERIOD for i in range(6, 36)]


def test_a_damaged_frame_is_reported_and_later_ones_keep_their_stamps(tmp_path, capsys):
    packets = packets_of(tmp_path, "h264")
    packets[20] = packets[20][: len(packets[20]) // 2]
    stamps = [from_cdr(data)[0] for data in messages(run(blueos(tmp_path, packets), 1), ENHANCED)]
    assert "the video stream is damaged" in capsys.readouterr().err
    assert stamps[-10:] == [START + index * PERIOD for index in range(30, 40)]


def test_frames_need_not_be_one_to_a_message(tmp_path):
    packets = packets_of(tmp_path, "h264")
    regrouped = [packets[0][:40], packets[0][40:], b"".join(packets[1:])]
    assert len(messages(run(blueos(tmp_path, regrouped)), ENHANCED)) == FRAMES


@pytest.mark.parametrize(("format", "encoder"), [("vp9", "libvpx-vp9"), ("av1", "libaom-av1")])
def test_other_codecs_come_out_as_h264(tmp_path, format, encoder):
    ffmpeg("-i", DEMO_CLIP, "-frames:v", 5, "-s", "160x96", "-c:v", encoder, "-cpu-used", 8, path := tmp_path / "a.ivf")
    data, frame_header = path.read_bytes(), 12
    spans = [(int(p["pos"]) + frame_header, int(p["size"])) for p in probe(path, "-show_packets")["packets"]]
    output = run(blueos(tmp_path, [data[start : start + size] for start, size in spans], format))
    _, new, formats = zip(*map(from_cdr, messages(output, ENHANCED)), strict=True)
    assert set(formats) == {"h264"}
    assert len(played(tmp_path / "stream.h264", new)) == 5


def test_h264_in_a_compressed_image(tmp_path):
    kind = "sensor_msgs/msg/CompressedImage"
    store = get_typestore(Stores.ROS2_HUMBLE)
    header = store.types["std_msgs/msg/Header"](store.types["builtin_interfaces/msg/Time"](0, 0), "bow")
    with rosbag2.Writer(tmp_path / "dive", version=8) as writer:
        topic = writer.add_connection("/cam/image/compressed", kind, typestore=store)
        for index, data in enumerate(packets_of(tmp_path, "h264")[:5]):
            image = store.types[kind](header, "h264", np.frombuffer(data, np.uint8))
            writer.write(topic, START + index * PERIOD, store.serialize_cdr(image, kind))
    new = [image for _, _, image in contents(run(tmp_path / "dive"))["/cam/enhanced/image/compressed"][1]]
    assert len(played(tmp_path / "stream.h264", [image.data.tobytes() for image in new])) == 5


@cache
def protobuf_schema():
    files = descriptor_pb2.FileDescriptorSet()
    timestamp_pb2.DESCRIPTOR.CopyToProto(files.file.add())
    file = files.file.add(name="video.proto", package="foxglove", syntax="proto3", dependency=[files.file[0].name])
    fields, types = file.message_type.add(name="CompressedVideo").field, descriptor_pb2.FieldDescriptorProto
    fields.add(name="timestamp", number=1, type=types.TYPE_MESSAGE, type_name=".google.protobuf.Timestamp")
    fields.add(name="frame_id", number=2, type=types.TYPE_STRING)
    fields.add(name="data", number=3, type=types.TYPE_BYTES)
    fields.add(name="format", number=4, type=types.TYPE_STRING)
    return files


def test_protobuf_as_foxgloves_sdk_writes_it(tmp_path):
    video = message_factory.GetMessages(protobuf_schema().file)["foxglove.CompressedVideo"]
    sent = [
        video(timestamp={"seconds": 9 + index}, frame_id="bow", data=data, format="h264").SerializeToString()
        for index, data in enumerate(packets_of(tmp_path, "h264")[:5])
    ]
    output = run(record(tmp_path / "dive.mcap", sent, "protobuf", protobuf_schema().SerializeToString()))
    new = [video.FromString(data) for data in messages(output, ENHANCED)]
    assert [(item.timestamp.seconds, item.frame_id) for item in new] == [(9 + index, "bow") for index in range(5)]
    assert len(played(tmp_path / "stream.h264", [item.data for item in new])) == 5


def test_hlg_in_a_bag_stays_hlg_and_looks_as_it_does_in_a_file(tmp_path):
    tags = "-color_primaries", "bt2020", "-colorspace", "bt2020nc", "-color_trc", "arib-std-b67"
    source = short(tmp_path / "a.hevc", *X265, "-tune", "zerolatency", "-pix_fmt", "yuv420p10le", *tags)
    output = run(blueos(tmp_path, [source.read_bytes()], "h265"))
    (result := tmp_path / "b.hevc").write_bytes(b"".join(from_cdr(data)[1] for data in messages(output, ENHANCED)))
    assert video(result)["color_transfer"] == "arib-std-b67"
    assert difference(pictures(result)[0], pictures(enhanced(source, "file.mkv"))[0]).mean() < 4
