"""The pilot's page, in a real browser."""

import os
import re
import shlex
import signal
import threading
import time
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import cv2
import numpy as np
import pytest
from helpers import difference, ffmpeg, probe, read_frames
from playwright.sync_api import expect
from stream_helpers import IN, camera, is_enhanced, private, until
from view_helpers import TABLET, canvas, chromium, opened, station

from p2uie_edge.io.files import DEMO_CLIP


def in_state(page, state):
    expect(page.locator("body")).to_have_attribute("data-state", state)


def is_grey(picture):
    return np.ptp(picture, axis=2).max() <= 2


@private
def test_a_video_is_tuned_compared_scrubbed_and_saved_from_the_keyboard(tmp_path):
    clip, folder = tmp_path / "<img src=x onerror=alert(1)> it's.mp4", tmp_path / "saved"
    ffmpeg("-stream_loop", 9, "-i", DEMO_CLIP, "-c", "copy", clip)
    decoded = ffmpeg(
        "-i", DEMO_CLIP, "-sws_flags", "accurate_rnd+full_chroma_int", "-f", "rawvideo", "-pix_fmt", "bgr24", "-"
    )
    originals = np.frombuffer(decoded, np.uint8).reshape(-1, 360, 640, 3)
    with station(folder, clip) as server, chromium() as browser, opened(browser, server.link) as page:
        press = page.keyboard.press
        expect(page.locator("#source")).to_have_text(clip.name)
        assert not page.locator("img").count()
        expect(page.locator("#note")).to_be_hidden()
        press("a")  # an open panel keeps the controls from fading
        page.locator("#scrub").fill("0")
        if page.locator("body").get_attribute("data-state") == "paused":  # it reached the end while the model loaded
            press("Space")
        in_state(page, "playing")
        expect(page.locator("#figures")).to_have_text(re.compile(r"\d+ fps\s+\d+ ms\s+\d+ dropped\s+[\d.]+ [GM]B free"))

        press("r")
        expect(page.locator("#recording")).to_have_text(re.compile(r"REC 0:0[1-9]"))
        press("r")
        expect(page.locator("#toast")).to_have_text(re.compile(r"Saved p2uie-.*\.mp4"))
        expect(page.locator("#recording")).to_be_hidden()
        (recording,) = folder.iterdir()
        assert float(probe(recording)["format"]["duration"]) > 0.5
        assert is_enhanced(read_frames(recording, 1)[0])

        press("Space")
        expect(page.locator("#state")).to_have_text("Paused, not live")
        press("e")
        expect(page.locator("#note")).to_have_text("Enhancement is off")
        page.locator("#scrub").fill("2")
        until(lambda: difference(canvas(page), originals[60]).mean() < 3.5)
        press("ArrowRight")
        expect(page.locator("#position")).to_have_text("0:07")
        raw = originals[30]
        assert difference(raw, originals[60]).mean() > 7
        until(lambda: difference(canvas(page), raw).mean() < 3.5)

        press("e")
        until(lambda: is_enhanced(canvas(page)))
        colour = canvas(page)
        press("w")
        until(lambda: difference(canvas(page), raw)[:, :320].mean() < 3.5)
        assert np.array_equal(canvas(page)[:, 320:], colour[:, 320:])
        page.mouse.click(320, 300)
        assert np.array_equal(canvas(page)[:, 160:], colour[:, 160:])
        press(".")
        assert difference(canvas(page), colour)[:, 160:190].mean() > 10
        press("w")

        press("t")
        until(lambda: is_grey(canvas(page)), 120)
        press("s")
        expect(page.locator("#toast")).to_have_text(re.compile(r"Saved p2uie-.*\.jpg"))
        (snapshot,) = folder.glob("*.jpg")
        assert difference(cv2.imread(str(snapshot)), colour).mean() < 3  # not the tracking picture
        press("t")

        for key in "4444":
            press(key)
        until(lambda: (now := canvas(page)).mean() > 1.08 * colour.mean() and not is_grey(now))
        for key in "1157n?":
            press(key)
        options = ["--strength", "0.9", "--brightness", "1.2", "--saturation", "0.95", "--denoise", "0.95", "--desnow"]
        expect(page.locator("#batch-command")).to_have_text(shlex.join(["p2uie", "enhance", str(clip), *options]))
        command = shlex.split(page.locator("#command").inner_text())
        assert command == ["p2uie", "view", str(clip), *options, "--folder", str(folder), "--port", "0"]
        assert set(page.locator("button kbd").all_text_contents()) < set(page.locator("#keys kbd").all_inner_texts())
        press("0")
        expect(page.locator("#batch-command")).to_have_text(shlex.join(["p2uie", "enhance", str(clip), "--desnow"]))

        press("f")
        until(lambda: page.evaluate("document.fullscreenElement !== null"))


@private
def test_a_tablet_with_the_link_shares_the_laptops_settings_but_not_its_view(tmp_path):
    with (
        station(tmp_path, "--host", "0.0.0.0") as server,
        chromium() as browser,
        opened(browser, server.link) as laptop,
        opened(browser, server.link.replace("127.0.0.1", "topside.test"), TABLET) as tablet,
    ):
        in_state(tablet, "playing")
        laptop.keyboard.press("Space")
        in_state(tablet, "paused")
        tablet.tap("#adjust")
        boxes = [button.bounding_box() for button in tablet.locator("nav button").all()]
        assert len({box["y"] for box in boxes}) == 1
        assert all(box["x"] >= 0 and box["x"] + box["width"] <= 768 and box["height"] >= 44 for box in boxes)
        tablet.locator("#saturation").fill("0")
        expect(laptop.locator("#saturation")).to_have_value("0")
        until(lambda: is_grey(canvas(laptop)), 120)
        tablet.tap("#wipe")
        expect(tablet.locator("#divider")).to_be_visible()
        assert not is_grey(canvas(tablet))
        assert is_grey(canvas(laptop))
        tablet.tap("#pause")
        expect(laptop.locator("#state")).to_have_text("Playback")


@private
def test_every_kind_of_loss_shows_within_a_second_and_ends_by_itself(tmp_path):
    def alarm_a_second_after(fault):
        """By the page's own clock, so that a busy machine changes nothing."""
        page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 10)
        until(lambda: page.clock.run_for(50) or page.locator("body").get_attribute("data-state") == "live")
        fault()
        time.sleep(1)  # for the frames that were on their way
        page.clock.run_for(1000)
        assert page.locator("#alarm").is_visible()
        assert page.locator("#state").inner_text() == "NOT LIVE"
        page.clock.resume()
        return page.locator("#alarm-title")

    def set_hidden(hidden):
        script = "hidden => (Object.defineProperty(document, 'hidden', {value: hidden, configurable: true}), "
        script += "document.dispatchEvent(new Event('visibilitychange')), document.body.dataset.state)"
        return page.evaluate(script, hidden)

    with chromium() as browser, station(tmp_path, IN, port=8642) as server:  # noqa: SIM117
        with opened(browser, server.link, own_clock=True) as page:
            expect(page.locator("#alarm-title")).to_have_text("No camera")
            page.keyboard.press("s")
            expect(page.locator("#toast")).to_have_text("Not saved: there is no picture to save")
            with camera() as first:
                in_state(page, "live")
                expect(alarm_a_second_after(first.kill)).to_have_text("No camera")
                red = cv2.imdecode(np.frombuffer(page.screenshot(), np.uint8), cv2.IMREAD_COLOR)[..., 2] > 200
                assert red.mean() > 0.08
            with camera():
                in_state(page, "live")
                assert set_hidden(True) == "lost"
                time.sleep(1.5)
                assert set_hidden(False) == "lost"
                in_state(page, "live")

                hang = partial(os.kill, server.pid, signal.SIGSTOP)
                expect(alarm_a_second_after(hang)).to_have_text("No connection")
                page.keyboard.press("e")
                expect(page.locator("#toast")).to_have_text("No connection: nothing was changed")
                os.kill(server.pid, signal.SIGCONT)
                in_state(page, "live")
                expect(page.locator("#enabled")).to_have_attribute("aria-pressed", "true")

                expect(alarm_a_second_after(server.kill)).to_have_text("No connection")
                server.wait()
                with station(tmp_path, IN, port=8642):
                    in_state(page, "live")


@private
def test_another_site_in_the_same_browser_gets_nothing(tmp_path):
    connects = """address => new Promise(resolve => {
        const socket = new WebSocket(address);
        socket.onopen = () => resolve(true);
        socket.onerror = () => resolve(false);
    })"""
    loads = """([tag, src]) => new Promise(resolve => document.body.append(Object.assign(
        document.createElement(tag), {src, onload: () => resolve(true), onerror: () => resolve(false)})))"""
    site = HTTPServer(("127.0.0.1", 8000), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=site.serve_forever, daemon=True).start()
    with station(tmp_path, IN, port=8642) as server, chromium() as browser:
        page = browser.new_page()
        page.goto(server.link)
        assert page.evaluate(connects, "ws://127.0.0.1:8642/socket")
        assert page.evaluate(loads, ["img", server.link + "page/icon.svg"])
        for other in "http://other.test:8000/", "http://127.0.0.1:8000/":
            page.goto(other)
            assert not page.evaluate(connects, "ws://127.0.0.1:8642/socket")
            assert not page.evaluate(loads, ["img", server.link + "page/icon.svg"])
            with pytest.raises(Exception, match="Failed to fetch"):
                page.evaluate("link => fetch(link, {mode: 'no-cors'})", server.link)
            page.evaluate(loads, ["iframe", server.link])
            assert not page.frames[1].locator("canvas").count()
        # A site's own name, pointed at this machine, is the same origin to the browser.
        assert page.goto("http://other.test:8642/").status == 403
        assert not page.evaluate(connects, "ws://other.test:8642/socket")
