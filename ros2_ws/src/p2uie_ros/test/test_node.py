import itertools
import os
import signal
import subprocess
import sys
from array import array

import cv2
import numpy as np
import pytest
import rclpy
from rcl_interfaces.msg import ParameterEvent
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy, qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header

from p2uie_edge import Enhancer
from p2uie_edge.io.files import DEMO_CLIP
from p2uie_ros import parameters

SCENE = cv2.VideoCapture(str(DEMO_CLIP)).read()[1]
RAW = cv2.resize(SCENE, (320, 180), interpolation=cv2.INTER_AREA)
_count = itertools.count()


def header(index=None):
    message = Header(frame_id="optical")
    message.stamp.sec, message.stamp.nanosec = divmod(
        10**11 + (next(_count) if index is None else index) * 33_333_333, 10**9
    )
    return message


def image(pixels=RAW, encoding="bgr8", index=None):
    height, width = pixels.shape[:2]
    data = array("B", pixels.tobytes())
    return Image(
        header=header(index), height=height, width=width, encoding=encoding, step=len(data) // height, data=data
    )


def pixels(message):
    return np.frombuffer(message.data, np.uint8).reshape(message.height, message.width, -1)


def enhanced(heard):
    return bool(heard) and pixels(heard[-1])[..., 2].mean() > 0.8 * pixels(heard[-1])[..., 1].mean()


def set_parameter(rig, name, value):
    client = rig.node.create_client(SetParameters, "/enhance_node/set_parameters")
    rig.until(client.service_is_ready)
    answer = client.call_async(SetParameters.Request(parameters=[Parameter(name, value=value).to_parameter_msg()]))
    rig.until(answer.done)
    return answer.result().results[0].successful


def test_lazy_remapped_and_live_parameters(rig):
    camera = rig.node.create_publisher(Image, "/front/image", qos_profile_sensor_data)
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    calibration = CameraInfo(header=header(), width=320)
    rig.node.create_publisher(CameraInfo, "/front/camera_info", latched).publish(calibration)
    rig.start("-r", "image_raw:=/front/image", "-r", "enhanced/image:=/clear/image", strength=1)
    rig.until(lambda: rig.status()["message"] == "idle: no subscribers", lambda: camera.publish(image()))
    assert (camera.get_subscription_count(), rig.status()["frames_received"]) == (0, "0")

    heard, infos = rig.listen(Image, "/clear/image"), rig.listen(CameraInfo, "/clear/camera_info", latched)
    frame = image(RAW[..., ::-1], "rgb8")
    rig.until(lambda: heard and infos, lambda: camera.publish(frame))
    assert (heard[0].header, heard[0].encoding, infos[0]) == (frame.header, "rgb8", calibration)
    assert np.allclose(pixels(heard[0])[..., ::-1], Enhancer()(RAW), atol=1)
    rig.until(lambda: {"latency_p99_ms", "memory_mb"} < set(rig.status()), lambda: camera.publish(frame))
    assert rig.status()["backend"] == "onnx"

    assert not any(
        set_parameter(rig, *change) for change in [("strength", 2.0), ("strength", "high"), ("model", "paper")]
    )
    for name, value, changed in ("strength", 0, False), ("strength", 1.0, True), ("enabled", False, False):
        assert set_parameter(rig, name, value)
        rig.until(lambda changed=changed: (heard[-1].data != frame.data) == changed, lambda: camera.publish(frame))
    rig.until(lambda: "silent camera: no frames on /front/image" in rig.status()["message"])


def test_cameras_of_either_reliability_come_and_go_and_bad_frames_are_skipped(rig):
    rig.start(output_encoding="mono8")
    heard = rig.listen(Image, "enhanced/image")
    rig.until(lambda: rig.reports)
    for reliability in ReliabilityPolicy.RELIABLE, ReliabilityPolicy.BEST_EFFORT, ReliabilityPolicy.RELIABLE:
        camera = rig.node.create_publisher(Image, "image_raw", QoSProfile(depth=5, reliability=reliability))
        heard.clear()

        def matched(reliability=reliability):
            return [s.qos_profile.reliability for s in rig.node.get_subscriptions_info_by_topic("image_raw")] == [
                reliability
            ]

        rig.until(lambda matched=matched: len(heard) > 3 and matched(), lambda camera=camera: camera.publish(image()))
        rig.node.destroy_publisher(camera)
    assert heard[-1].encoding == "mono8"

    camera, short = rig.node.create_publisher(Image, "image_raw", 5), image()
    short.data = short.data[:100]
    bad = itertools.cycle([short, Image(), image(encoding="nonsense")])
    rig.until(lambda: int(rig.status()["frames_bad"]) > 9, lambda: camera.publish(next(bad)))
    assert 1 <= rig.log.read_text().count("skipped a frame") <= 3
    heard.clear()
    rig.until(lambda: heard, lambda: camera.publish(image()))


def test_compressed_both_ways_with_a_qos_override(rig):
    rig.start(**{"qos_overrides./enhanced/image/compressed.publisher.reliability": "best_effort"})
    camera = rig.node.create_publisher(CompressedImage, "image_raw/compressed", 5)
    raw, packed = (
        rig.listen(Image, "enhanced/image"),
        rig.listen(CompressedImage, "enhanced/image/compressed", qos_profile_sensor_data),
    )
    whole = cv2.imencode(".jpg", RAW)[1].tobytes()
    frames = itertools.cycle(
        CompressedImage(header=header(), format="jpeg", data=array("B", data)) for data in (whole, whole[:999])
    )
    rig.until(
        lambda: enhanced(raw) and packed and rig.status().get("frames_bad", "0") != "0",
        lambda: camera.publish(next(frames)),
    )
    assert cv2.imdecode(np.frombuffer(packed[-1].data, np.uint8), 1).shape == RAW.shape
    (offer,) = rig.node.get_publishers_info_by_topic("enhanced/image/compressed")
    assert offer.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT


def test_a_model_that_fails_to_load_passes_frames_through(rig):
    rig.start(model="/nowhere")
    camera, heard = rig.node.create_publisher(Image, "image_raw", 5), rig.listen(Image, "enhanced/image")
    rig.until(lambda: heard and "no such model" in rig.status()["message"], lambda: camera.publish(image()))
    assert np.array_equal(pixels(heard[-1]), RAW)
    assert rig.reports[-1].status[0].level == b"\2"


@pytest.mark.parametrize("parameter", [{"strength": 3.0}, {"output_encoding": "yuyv"}, {"lossless": "maybe"}])
def test_a_bad_parameter_is_named(rig, parameter):
    rig.start(**parameter)
    assert rig.process.wait(60) == 1
    assert next(iter(parameter)) in rig.log.read_text()


def test_lossless_takes_a_burst_and_a_looping_bag_restarts_the_steadying(rig):
    rig.start(lossless=True)
    camera, heard = rig.node.create_publisher(Image, "image_raw", 100), rig.listen(Image, "enhanced/image")
    rig.until(lambda: camera.get_subscription_count() and rig.status()["message"].startswith(("enhancing", "silent")))
    sent = [image(np.roll(RAW, 2 * index, axis=1), index=index) for index in range(30)] * 2
    for frame in sent:
        camera.publish(frame)
    rig.until(lambda: len(heard) == 60)
    assert [message.header for message in heard] == [message.header for message in sent]
    assert [message.data for message in heard[:30]] == [message.data for message in heard[30:]]


@pytest.mark.parametrize("stereo", [False, True])
def test_the_tracking_picture_alone_and_beside_the_colour_one(rig, stereo):
    eyes = {"left/": RAW, "right/": RAW[::-1]} if stereo else {"": RAW}
    rig.start(lossless=True, stereo=stereo, brightness=0.5)
    cameras = [rig.node.create_publisher(Image, f"{eye}image_raw", 100) for eye in eyes]
    heard = [rig.listen(Image, f"{eye}enhanced/image_tracking") for eye in eyes]
    rig.until(lambda: rig.status()["message"].startswith(("enhancing", "silent")), seconds=120)
    references = [Enhancer(purpose="tracking") for _ in eyes]

    def send_and_check(indices):
        sent = [[image(np.roll(scene, index, axis=1), index=index) for scene in eyes.values()] for index in indices]
        for frames in sent:
            for camera, frame in zip(cameras, frames, strict=True):
                camera.publish(frame)
        rig.until(lambda: all(len(messages) == indices.stop for messages in heard))
        for index, frames in zip(indices, sent, strict=True):
            for frame, messages, reference in zip(frames, heard, references, strict=True):
                assert (messages[index].header, messages[index].encoding) == (frame.header, "mono8")
                assert np.allclose(pixels(messages[index])[..., 0], reference(pixels(frame)), atol=1)

    send_and_check(range(5))
    reports = len(rig.reports)
    rig.until(lambda: len(rig.reports) > reports + 1)
    assert {item.value for r in rig.reports for item in r.status[0].values if item.key == "model_hz"} == {"0.0"}

    colour = rig.listen(Image, f"{next(iter(eyes))}enhanced/image")
    rig.until(lambda: len(rig.reports) > reports + 2)
    send_and_check(range(5, 10))
    rig.until(lambda: len(colour) == 5)
    assert pixels(colour[0]).mean() == pytest.approx(Enhancer()(RAW).mean() / 2, rel=0.1)


def test_a_frozen_subscriber_does_not_stall_it(rig):
    rig.start()
    code = "import rclpy; from sensor_msgs.msg import Image; rclpy.init(); node = rclpy.create_node('frozen'); "
    code += "node.create_subscription(Image, 'enhanced/image', lambda _: print(flush=True), 10); rclpy.spin(node)"
    camera, heard = rig.node.create_publisher(Image, "image_raw", 5), rig.listen(Image, "enhanced/image")
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as frozen:
        try:
            os.set_blocking(frozen.stdout.fileno(), False)
            rig.until(frozen.stdout.read, lambda: camera.publish(image(SCENE)))
            frozen.send_signal(signal.SIGSTOP)
            heard.clear()
            sent = []
            rig.until(lambda: len(sent) == 150, lambda: sent.append(camera.publish(image(SCENE))))
        finally:
            frozen.kill()
    assert len(heard) > 100  # more than its shared memory holds


def test_stereo_pairs_keep_their_stamps_and_one_eye_goes_on(rig):
    rig.start(stereo=True)
    cameras = [rig.node.create_publisher(Image, f"{eye}/image_raw", 5) for eye in ("left", "right")]
    left, right = (rig.listen(Image, f"{eye}/enhanced/image") for eye in ("left", "right"))

    def shoot(lose=lambda index: False):
        index = next(_count)
        for eye, camera in enumerate(cameras):
            frame = image(index=index)
            frame.header.stamp.nanosec += eye
            if not (eye and lose(index)):
                camera.publish(frame)

    def stamps(heard, eye):
        return [message.header.stamp.sec * 10**9 + message.header.stamp.nanosec - eye for message in heard]

    rig.until(lambda: enhanced(left) and enhanced(right), shoot)
    since = max(stamps(left, 0) + stamps(right, 1))
    rig.until(
        lambda: sum(stamp > since for stamp in stamps(right, 1)) > 30, lambda: shoot(lambda index: index % 4 == 0)
    )
    lefts, rights = ([stamp for stamp in stamps(*eye) if stamp > since][:25] for eye in ((left, 0), (right, 1)))
    assert lefts == rights
    left.clear()
    rig.until(
        lambda: len(left) > 10 and "/right/image_raw" in rig.status()["message"], lambda: shoot(lambda index: True)
    )
    assert enhanced(left)


def test_a_stream_in_place_of_a_topic(rig):
    rig.start(source="rtp://127.0.0.1:5600", frame_id="pilot")
    heard = rig.listen(Image, "enhanced/image")
    coding = "-c:v libx264 -preset ultrafast -tune zerolatency -g 15 -f rtp rtp://127.0.0.1:5600"
    with subprocess.Popen(
        ["ffmpeg", "-v", "error", "-re", "-stream_loop", "-1", "-i", DEMO_CLIP, *coding.split()]
    ) as camera:
        try:
            rig.until(lambda: enhanced(heard))
        finally:
            camera.kill()
    assert (heard[-1].width, heard[-1].encoding, heard[-1].header.frame_id) == (640, "bgr8", "pilot")


def test_parameter_events_announce_no_password(rig):
    # In this process, because a node that has just started announces its parameters before a listener has found it.
    events = rig.listen(ParameterEvent, "/parameter_events", 1000)
    address = "rtsp://pilot:SECRET@127.0.0.1:8554/video"
    node = rclpy.create_node("declaring", parameter_overrides=[Parameter("source", value=address)])
    try:
        assert parameters.declare(node)["source"] == address
        rig.until(lambda: "rtsp://127.0.0.1:8554/..." in str(events))
    finally:
        node.destroy_node()
    assert "SECRET" not in str(events)


def test_a_password_reaches_no_parameter_log_or_diagnostic(rig):
    rig.start(source="rtsp://pilot:SECRET@127.0.0.1:8554/user=pilot&password=SECRET")
    client = rig.node.create_client(GetParameters, "/enhance_node/get_parameters")
    rig.listen(Image, "enhanced/image")
    rig.until(lambda: client.service_is_ready() and "silent camera" in rig.status()["message"])
    answer = client.call_async(GetParameters.Request(names=["source"]))
    rig.until(answer.done)
    for told in answer.result(), rig.reports, rig.log.read_text():
        assert "rtsp://127.0.0.1:8554/..." in str(told)
    assert "SECRET" not in str([answer.result(), rig.reports, rig.log.read_text()])


@pytest.mark.parametrize(
    "arguments",
    [
        ["-p", "source:=rtsp://pilot:SECRET: a: b@127.0.0.1/"],
        ["-p", "source:=rtsp://pilot:a", "SECRET@127.0.0.1/"],
        ["-p", "source:=http://pilot:SECRET@127.0.0.1/"],
    ],
)
def test_a_refused_address_is_not_quoted(rig, arguments):
    rig.start(*arguments)
    assert rig.process.wait(60) == 1
    assert "rtsp://..." in rig.log.read_text()
    assert "SECRET" not in rig.log.read_text()


def test_free_running_twelve_bit_bayer_cameras_look_right_even_when_passed_through(rig):
    rig.start(stereo=True)
    cameras = [rig.node.create_publisher(Image, f"{eye}/image_raw", 5) for eye in ("left", "right")]
    left, right = (rig.listen(Image, f"{eye}/enhanced/image") for eye in ("left", "right"))
    deep = RAW.astype(np.uint16) * 16 + np.random.default_rng(0).integers(0, 16, RAW.shape, np.uint16)
    mosaic = deep[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = deep[::2, ::2, 2], deep[1::2, 1::2, 0]

    def shoot():
        index = next(_count)
        for eye, camera in enumerate(cameras):
            frame = image(mosaic, "bayer_rggb16", index)
            carry, frame.header.stamp.nanosec = divmod(frame.header.stamp.nanosec + eye * 15_000_000, 10**9)
            frame.header.stamp.sec += carry
            camera.publish(frame)

    def both_look_like(wanted):
        colours = [pixels(heard[-1]).mean(axis=(0, 1)) for heard in (left, right) if heard]
        return len(colours) == 2 and np.allclose(colours, wanted.mean(axis=(0, 1)), atol=3)

    wanted = Enhancer()(RAW)
    rig.until(lambda: both_look_like(wanted) and "15.0 ms apart" in rig.status()["message"], shoot)
    assert rig.status()["stereo_offset_ms"] == "15.0"
    for name, value, frame in ("strength", 0, RAW), ("strength", 1, wanted), ("enabled", False, RAW):
        assert set_parameter(rig, name, value)
        rig.until(lambda frame=frame: both_look_like(frame), shoot)


def test_camera_info_stays_with_its_image_behind_a_slow_model(rig):
    rig.start(slow=(0, 0.5), threads=1, bits=14, output_encoding="mono8", strength=0)
    camera = rig.node.create_publisher(Image, "image_raw", 5)
    calibration = rig.node.create_publisher(CameraInfo, "camera_info", 5)
    out = []
    for kind, topic in (Image, "enhanced/image"), (CameraInfo, "enhanced/camera_info"):
        rig.node.create_subscription(kind, topic, out.append, 100)

    def shoot():
        frame = image(np.full((90, 160), 1001, np.uint16), "mono16")
        calibration.publish(CameraInfo(header=frame.header))
        camera.publish(frame)

    def images():
        return [(index, message) for index, message in enumerate(out) if isinstance(message, Image)]

    rig.until(lambda: float(rig.status().get("model_hz", 0)) and any(isinstance(m, CameraInfo) for m in out), shoot)
    out.clear()
    rig.until(lambda: len(images()) > 8, shoot)
    assert int(rig.status()["frames_dropped"]) > 20
    for index, message in images()[2:-2]:
        nearby = out[max(index - 4, 0) : index + 5]  # what a synchroniser with a queue of 5 still holds
        assert message.header in [info.header for info in nearby if isinstance(info, CameraInfo)]
        assert set(message.data) == {16}  # 1001 of 14 bits, as stated, and not of the 10 that would hold it


def test_a_lossless_node_stops_while_it_loads(rig):
    rig.start(slow=(600, 0), lossless=True)
    camera = rig.node.create_publisher(Image, "image_raw", 100)
    rig.listen(Image, "enhanced/image")
    rig.until(lambda: int(rig.status().get("frames_received", 0)) > 10, lambda: camera.publish(image()))
    rig.process.send_signal(signal.SIGINT)
    assert rig.process.wait(10) == 0


def test_a_diffusion_bundle_runs_behind_the_frames(rig):
    rig.start(model=os.environ["P2UIE_BUNDLE"], slow=(0, 1))
    camera, heard = rig.node.create_publisher(Image, "image_raw", 5), rig.listen(Image, "enhanced/image")
    rig.until(lambda: heard and not np.array_equal(pixels(heard[-1]), RAW), lambda: camera.publish(image()))
    heard.clear()
    sent = []
    rig.until(lambda: len(sent) == 90, lambda: sent.append(camera.publish(image())))
    assert len(heard) > 45  # waiting for a model that takes a second would give about 3
    assert not any(np.array_equal(pixels(message), RAW) for message in heard)
    assert "building" not in rig.log.read_text()
