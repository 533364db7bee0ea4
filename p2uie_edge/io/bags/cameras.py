"""Which of a bag's topics to take frames from."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress

from p2uie_edge.errors import P2uieError
from p2uie_edge.io.bags.bag import Bag
from p2uie_edge.io.bags.serialization import COMPRESSED, IMAGE, VIDEO, deserialize, ros2_type

# By ROS's conventions, depth and disparity are 16UC1 or floating point; cameras send neither.
_MEASUREMENTS = re.compile(r"^(16UC1|\d+[SF]C\d|\d+UC2)|compressedDepth")
_COLOUR = re.compile(r"^(rgb|bgr|bayer|yuv|uyvy|yuyv|nv\d|\d+UC[34])")
_GREY = re.compile(r"^(mono|8UC1)")
# A grey depth map or sonar image is encoded like a grey camera's. A name can raise that doubt, but never chooses.
_OTHER_SENSORS = re.compile(r"(depth|disparity|sonar|thermal)(?!_?cam)", re.IGNORECASE)
# Message types that only an image_transport plugin decodes, with the plugin's name.
_TRANSPORTS = {"theora_image_transport/msg/Packet": "theora", "ffmpeg_image_transport_msgs/msg/FFMPEGPacket": "ffmpeg"}


def encodings_of(bag: Bag, topics: Sequence[str]) -> dict[str, str]:
    """The encoding or format of each topic's first readable message. A topic that has none is left out."""
    wanted, found = {name for name in topics if bag.counts is None or bag.counts[name]}, {}
    for file, storage in bag.storages() if wanted else ():
        here = wanted & {topic.name for topic in storage.topics}
        for message in bag.messages_in(file) if here else ():
            if (name := message.topic.name) in here:
                with suppress(P2uieError):
                    fields = deserialize(message)
                    found[name] = fields.format if hasattr(fields, "format") else fields.encoding
                    here.remove(name)
                    wanted.remove(name)
            if not here:
                break
        if not wanted:
            break
    return found


def _only_camera(encodings: dict[str, str]) -> str | None:
    """None if there is none, or any doubt."""
    pictures = [name for name, encoding in encodings.items() if not _MEASUREMENTS.search(encoding)]
    doubtful = [name for name in pictures if _OTHER_SENSORS.search(name) and not _COLOUR.search(encodings[name])]
    likely = [name for name in pictures if name not in doubtful]
    if len(likely) != 1 or (doubtful and _GREY.search(encodings[likely[0]])):
        return None
    return likely[0]


def _refusal(bag: Bag) -> str:
    for name, kind in bag.types.items():
        if transport := _TRANSPORTS.get(ros2_type(kind)):
            remap = shlex.quote(f"in/{transport}:={name}")
            command = f"ros2 run image_transport republish {transport} raw --ros-args -r {remap} -r out:=/image_raw"
            return f"{name} needs the {transport} plugin: play the bag, run `{command}`, and record /image_raw"
    return "it has no Image, CompressedImage or CompressedVideo topic"


def choose_cameras(bag: Bag, topics: Sequence[str]) -> list[str]:
    """The `topics` that were asked for, as the bag spells them; or else its only camera."""
    images = sorted(name for name, kind in bag.types.items() if ros2_type(kind) in (IMAGE, COMPRESSED, VIDEO))
    if not images:
        raise P2uieError(f"{bag.path}: {_refusal(bag)}")
    spellings = {name.strip("/"): name for name in images} | {name: name for name in images}
    names = list(dict.fromkeys(spellings.get(name) or spellings.get(name.strip("/"), name) for name in topics))
    if names and set(names) <= set(images):
        return names
    originals = [name for name in images if "/enhanced/" not in name]
    encodings = encodings_of(bag, originals)
    if not names and (camera := _only_camera(encodings)):
        return [camera]
    if not names and not encodings and len(originals) == 1:
        return originals  # reading it will say what is wrong
    problem = f"no image topic {min(set(names) - set(images))}" if names else "no topic that is plainly its only camera"
    choices = ", ".join(f"--topic {shlex.quote(name)}" for name in images)
    held = ", ".join(
        encodings.get(name, "none readable" if name in originals else "an earlier result") for name in images
    )
    if any(map(_MEASUREMENTS.search, encodings.values())):
        held += "; 16UC1 and floating point usually hold depth"
    raise P2uieError(f"{bag.path}: it has {problem}; choose from {choices} (encodings: {held})")
