"""ROS 1 bags are written and read back by ROS's own library, which Debian installs for the system's Python."""

import json
import shutil
import subprocess

import pytest
from bag_helpers import run
from helpers import need

RECORD = """
import sys, genpy, rosbag
from sensor_msgs.msg import Image
with rosbag.Bag(sys.argv[1], "w", compression=sys.argv[2]) as bag:
    header = {"topic": "/cam/image_raw", "type": Image._type, "md5sum": Image._md5sum, "callerid": "/driver",
              "message_definition": Image._full_text, "latching": "0", "tcp_nodelay": "1"}
    for i in range(8):
        image = Image(height=180, width=320, encoding="bgr8", step=960, data=bytes(range(i, i + 240)) * 720)
        bag.write("/cam/image_raw", image, genpy.Time(10, i * 33000000), connection_header=header)
"""
READ = """
import json, sys, zlib, rosbag
from std_msgs.msg import String
if sys.argv[2:]:
    with rosbag.Bag(sys.argv[1], "a") as bag:
        bag.write("/note", String("checked"))
topics = {}
for topic, message, time, header in rosbag.Bag(sys.argv[1]).read_messages(return_connection_header=True):
    entry = topics.setdefault(topic, {"header": {name: str(value) for name, value in header.items()}, "messages": []})
    entry["messages"].append([time.to_nsec(), zlib.crc32(repr(message.data).encode())])
print(json.dumps(topics))
"""


def ros(script, *arguments):
    python = "/usr/bin/python3"
    found = shutil.which(python) and not subprocess.run([python, "-c", "import rosbag, sensor_msgs"]).returncode
    need(found, "python3-rosbag and python3-sensor-msgs are not installed")
    result = subprocess.run([python, "-c", script, *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout or "null")


@pytest.mark.parametrize("compression", ["none", "lz4", "bz2"])
def test_ros_reads_and_appends_to_the_result(tmp_path, compression):
    ros(RECORD, source := tmp_path / "dive.bag", compression)
    raw, after = ros(READ, source)["/cam/image_raw"], ros(READ, run(source), "append")
    assert after["/cam/image_raw"] == raw
    assert "tcp_nodelay" in raw["header"]
    enhanced = after["/cam/enhanced/image"]
    assert [time for time, _ in enhanced["messages"]] == [time for time, _ in raw["messages"]]
    assert "/cam/enhanced/image" in enhanced["header"]["topic"]
    assert len(after["/note"]["messages"]) == 1


def test_an_older_format_is_refused_with_the_command_that_converts_it(tmp_path, capsys):
    (source := tmp_path / "old dive.bag").write_bytes(b"#ROSRECORD V1.2\n")
    run(source, 1)
    assert f"rosbag fix '{source}' new.bag" in capsys.readouterr().err
