"""From the packets of GStreamer's payloaders to frames, through a network that loses, repeats and reorders them."""

import hashlib
import random
import subprocess
import time
from dataclasses import replace
from functools import cache

import pytest
from helpers import probe
from stream_helpers import CODINGS, checksums, footage, gstreamer, payloaded

from p2uie_edge.io.streams.decoder import LiveDecoder, PacketQueue
from p2uie_edge.io.streams.outputs import RawRecording
from p2uie_edge.io.streams.packets import Format, LiveClock, Packet
from p2uie_edge.io.streams.rtp import Assembler, parse
from p2uie_edge.io.streams.source import Source
from p2uie_edge.io.video.pixels import planes_of


@pytest.fixture(scope="module")
def sent(tmp_path_factory):
    @cache
    def make(codec, coding="", options=""):
        """A file and its UDP packets. Their sequence numbers and timestamps both wrap round."""
        path = footage(tmp_path_factory.mktemp("sent"), codec, options=coding)
        options += f" mtu=400 seqnum-offset=65500 timestamp-offset={2**32 - 20_000}"
        data = subprocess.check_output(gstreamer(f"{payloaded(path, options)} ! rtpstreampay ! fdsink"))
        packets, at = [], 0
        while size := int.from_bytes(data[at : at + 2], "big"):
            packets.append(data[at + 2 : at + 2 + size])
            at += 2 + size
        return path, packets

    return make


def assembled(datagrams):
    packets = [packet for index, data in enumerate(datagrams) if (packet := parse(data, index / 1000))]
    assembler, frames = Assembler(packets[0]), []
    for packet in packets:
        assembler.accept(packet)
        frames += assembler.frames(packet.arrived)
    return [*frames, *assembler.frames(1e6)]


def decoded(packets):
    decoder = LiveDecoder()
    return [checksum(frame) for packet in packets if packet.data for frame, _ in decoder.decode(packet)]


def checksum(frame):
    return hashlib.md5(b"".join(plane.tobytes() for plane in planes_of(frame))).hexdigest()


@pytest.mark.parametrize(
    ("codec", "coding", "options"),
    [
        *((codec, "", "") for codec in CODINGS),
        ("h264", "-slices 4", "aggregate-mode=zero-latency"),
        ("hevc", "-pix_fmt yuv420p10le", "aggregate-mode=zero-latency"),
    ],
)
def test_every_pixel_arrives_though_packets_are_reordered_and_repeated(sent, codec, coding, options):
    path, datagrams = sent(codec, coding, options)
    mixed = list(datagrams)
    for index in range(5, len(mixed) - 3, 7):
        mixed[index], mixed[index + 3] = mixed[index + 3], mixed[index]
    frames = assembled([data for data in mixed for _ in range(2)])
    assert {frame.format.codec for frame in frames} == {codec}
    assert [frame.time for frame in frames] == pytest.approx([index / 30 for index in range(45)], abs=1e-3)
    assert decoded(frames) == checksums(path)


@pytest.mark.parametrize("codec", CODINGS)
def test_a_frame_is_passed_on_at_its_last_packet(sent, codec):
    datagrams = sent(codec)[1]
    end = next(index for index, data in enumerate(datagrams) if data[1] > 127)
    assert len(decoded(assembled(datagrams[: end + 1]))) == 1


@pytest.mark.parametrize("codec", CODINGS)
def test_the_codec_is_never_mistaken_wherever_the_stream_is_joined(sent, codec):
    datagrams = sent(codec)[1]
    found = {frame.format.codec for start in range(40) for frame in assembled(datagrams[start:])}
    assert found == {codec}


@pytest.mark.parametrize("codec", CODINGS)
def test_frames_that_are_lost_whole_or_in_part_are_counted(sent, codec, monkeypatch):
    monkeypatch.setattr("p2uie_edge.io.streams.source.STALE", 1e12)  # their times of arrival are made up
    path, datagrams = sent(codec)
    stamps = list(dict.fromkeys(data[4:8] for data in datagrams))
    whole, damaged = stamps[8:11], max((data for data in datagrams if data[4:8] == stamps[20]), key=len)
    source, shown = Source("rtp://127.0.0.1:5600"), 0
    for packet in assembled([data for data in datagrams if data[4:8] not in whole and data != damaged]):
        source._accept(packet)
        shown += sum(len(source._decode(packet)) for packet in iter(lambda: source.queue.get(0), None))
    assert 28 <= shown <= 42  # H.264 hides the damage, and H.265 waits for the next key frame
    assert shown + source.lost == 45
    assert decoded(assembled(datagrams))[-15:] == checksums(path)[-15:]


@pytest.mark.parametrize("codec", CODINGS)
def test_damaged_packets_raise_nothing_and_the_picture_returns(sent, codec):
    (path, datagrams), chance = sent(codec), random.Random(0)
    damaged = [
        data[: chance.choice([12, 13, 14, 20])] + chance.randbytes(chance.choice([0, 1, 5, 300]))
        if 10 < index < len(datagrams) / 3
        else data
        for index, data in enumerate(datagrams)
    ]
    assert decoded(assembled(damaged))[-15:] == checksums(path)[-15:]


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.mov", "a.ts"])
@pytest.mark.parametrize(("codec", "coding"), [*((codec, "") for codec in CODINGS), ("h264", "-bf 2 -b_strategy 0")])
def test_a_raw_recording_holds_the_cameras_own_frames_from_a_key_frame_on(tmp_path, sent, codec, coding, name):
    path, datagrams = sent(codec, coding)
    recording = RawRecording(tmp_path / name)
    for packet in assembled(datagrams)[3:]:
        recording.write(packet)
    recording.close()
    (written,) = tmp_path.iterdir()
    assert written.name == ("a-2.mkv" if (codec, name) == ("mjpeg", "a.ts") else name)  # MPEG-TS cannot hold JPEG
    expected = checksums(path)[3 if codec == "mjpeg" else 15 :]
    assert checksums(written) == expected
    found = probe(written, "-show_entries", "stream=codec_name:frame=pts_time")
    times = [float(frame["pts_time"]) for frame in found["frames"]]
    assert found["streams"][0]["codec_name"] == codec
    assert [seconds - times[0] for seconds in times] == pytest.approx([n / 30 for n in range(len(expected))], abs=2e-3)


def test_a_raw_recording_goes_on_through_a_restart_and_starts_a_new_file_for_a_new_codec(tmp_path, sent):
    recording = RawRecording(tmp_path / "a.mkv")
    for connection, codec in enumerate(["h264", "h264", "hevc"]):
        for packet in assembled(sent(codec)[1]):
            recording.write(replace(packet, connection=connection, time=packet.time + 2 * connection))
    recording.close()
    assert checksums(tmp_path / "a.mkv") == 2 * checksums(sent("h264")[0])
    assert checksums(tmp_path / "a-2.mkv") == checksums(sent("hevc")[0])


def test_a_frame_that_has_waited_too_long_is_counted_and_serves_only_to_decode_the_next(sent):
    path, datagrams = sent("h264")
    source, (first, second, *_) = Source("rtp://127.0.0.1:5600"), assembled(datagrams)
    assert not source._decode(replace(first, arrived=time.monotonic() - 1))
    (shown,) = source._decode(replace(second, arrived=time.monotonic() + 60))
    assert (checksum(shown.frame), source.lost) == (checksums(path)[1], 1)


def test_a_stream_with_no_key_frames_cannot_queue_without_end():
    queue = PacketQueue()
    for index in range(1000):
        queue.put(Packet(b"1", Format("h264"), False, None, index / 30))
    assert len(queue) < 100
    assert len(queue) + queue.dropped == 1000


def test_the_clock_goes_on_when_timestamps_jump_stand_still_or_are_missing():
    clock, stamps = LiveClock(), [50, 50.04, 3, 3.04, 3.04, None, 900, 900.04]
    times = [clock.place(stamp, 7 + index / 10) for index, stamp in enumerate(stamps)]
    assert times == pytest.approx([0, 0.04, 0.14, 0.18, 0.28, 0.38, 0.48, 0.52])
