import subprocess
import sys

import pytest

from p2uie_edge.io.addresses import redact_url

PASSWORDS = ["QQZZ", *(f"QQ{sign}ZZ" for sign in [*"@/?#: &%=\n[", "://", "@QQ/", "@Q.Q:77/"]), "77/ZZ", "77?ZZ"]
ADDRESSES = [
    "rtsp://admin:{}@HOST/live",
    "RTSPS://admin:{}@HOST",
    "http://admin:{}@HOST/a.mjpg?user=admin",
    "rtsp:/admin:{}@HOST/live",
    "admin:{}@HOST/live",
    " rtsp://:{}@HOST/live",
    "rtsp://HOST/user=admin&password={}&channel=1",
    "rtsp://HOST/user=admin_password={}_channel=1",
    "HOST/user=admin&password={}",
    "rtsps://HOST/{}?enableSrtp",
    "srt://HOST?passphrase={}",
    "rtp://admin:{}@HOST",
    "rtspsrc location=rtsp://admin:{}@HOST/live ! fakesink",
]


@pytest.mark.parametrize("address", ADDRESSES)
def test_no_part_of_a_password_is_shown(address):
    for host in "127.0.0.1:8554", "[::1]", "camera.invalid", "camera:554":
        for password in PASSWORDS:
            shown = redact_url(address.replace("HOST", host).format(password))
            assert not set(shown) & set("QZ"), shown
            assert "77" not in shown
            assert host in shown or host.startswith("camera")


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("rtsp://a:p@ss@127.0.0.1/x?token=1", "rtsp://127.0.0.1/..."),
        ("rtsp://a:b@camera.invalid:554/x", "rtsp://camera.invalid:554/..."),
        ("rtsp://admin:1234", "rtsp://..."),  # the shell cut it at a space or an ampersand
        ("rtsp://admin:p@ss", "rtsp://..."),
        ("word@127.0.0.1/live", "127.0.0.1/..."),  # and this is the other half
        ("/dev/video0?video_size=640x480", "/dev/video0"),
        *((same, same) for same in ["", "rtp://:5600", "udp://topside:5600", "dive@2x.jpg", "/data/depth=9/a b.mkv"]),
    ],
)
def test_what_is_safe_is_shown(address, shown):
    assert redact_url(address) == shown


def test_it_is_light_to_import():
    check = "import sys, p2uie_edge.io.addresses; assert not {'av', 'cv2', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
