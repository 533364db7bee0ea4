"""These run on the installed node, and only inside the private network that tests/test_ros.py makes."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

if not os.environ.get("P2UIE_PRIVATE"):
    collect_ignore_glob = ["test_*"]


class Rig:
    """A node under test, and the camera and listeners round it."""

    def __init__(self, log):
        import rclpy
        from diagnostic_msgs.msg import DiagnosticArray
        from rclpy.executors import SingleThreadedExecutor

        self.node, self.executor, self.log, self.process = rclpy.create_node("rig"), SingleThreadedExecutor(), log, None
        log.touch()
        self.executor.add_node(self.node)
        self.reports = self.listen(DiagnosticArray, "/diagnostics")

    def start(self, *arguments, slow=None, **parameters):
        """`slow` is the seconds that are added to loading the model, and to each run of it."""
        from ament_index_python import get_package_prefix

        options = [word for name, value in parameters.items() for word in ("-p", f"{name}:={value}")]
        command = [
            Path(get_package_prefix("p2uie_ros"), "lib/p2uie_ros/enhance_node"),
            "--ros-args",
            *arguments,
            *options,
        ]
        if slow:
            command = [sys.executable, Path(__file__).with_name("slow_model.py"), *map(str, slow), *command]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

    def listen(self, kind, topic, qos=100):
        heard = []
        self.node.create_subscription(kind, topic, heard.append, qos)
        return heard

    def until(self, condition, each=lambda: None, seconds=60):
        """Calls `each` at 30 Hz until `condition` holds."""
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, self.log.read_text() + str(self.reports[-1:])
            each()
            pause = time.monotonic() + 1 / 30
            while (left := pause - time.monotonic()) > 0:
                self.executor.spin_once(left)

    def status(self):
        statuses = [report.status[0] for report in self.reports[-1:]]
        return {item.key: item.value for s in statuses for item in s.values} | {
            "message": "".join(s.message for s in statuses)
        }

    def stop(self):
        self.executor.shutdown()
        self.node.destroy_node()
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGINT)
            try:
                assert self.process.wait(20) == 0
            finally:
                self.process.kill()
        assert "Traceback" not in self.log.read_text()


@pytest.fixture(scope="session")
def ros():
    import rclpy
    from ament_index_python import get_package_share_directory

    os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = (
        f"{get_package_share_directory('p2uie_ros')}/config/fastdds_shm_localhost.xml"
    )
    rclpy.init()
    yield
    rclpy.shutdown()


@pytest.fixture
def rig(ros, tmp_path):
    rig = Rig(tmp_path / "node.log")
    yield rig
    rig.stop()
