"""The tracking picture helps a feature tracker, and does not lie to it."""

import subprocess
import sys
import tracemalloc
from itertools import pairwise

import cv2
import numpy as np
import pytest
from helpers import difference, dive, ffmpeg, read_frames
from rendered_dives import HEIGHT, RATE, SIDE, WIDTH, cruise, exposed, film, sea_bed, seen, view

from p2uie_edge import Enhancer, P2uieError
from p2uie_edge.frames import Packed


def tracked(frames, times=None):
    enhancer = Enhancer(purpose="tracking")
    return [enhancer(frame, index / RATE if times is None else times[index]) for index, frame in enumerate(frames)]


def alone(frame):
    return Enhancer(purpose="tracking").still(frame)


def compressed(frames, folder, quality=26):
    (folder / "raw").write_bytes(np.array(frames).tobytes())
    source = "-f", "rawvideo", "-pix_fmt", "gray", "-s", "{1}x{0}".format(*frames[0].shape), "-i", folder / "raw"
    ffmpeg(*source, "-crf", quality, "-tune", "zerolatency", "-pix_fmt", "yuv420p", "-threads", 1, folder / "a.mp4")
    return [cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in read_frames(folder / "a.mp4")]


def true_matches(frames, views):
    """Of 500 ORB features, those matched half a second later to within 3 pixels of their true place."""
    orb, counts = cv2.ORB.create(500, fastThreshold=7), []
    for first in range(10, len(frames) - 10, 5):
        (points, words), (later, later_words) = (orb.detectAndCompute(frames[i], None) for i in (first, first + 10))
        pairs = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(words, later_words)
        a, b = np.array([(points[pair.queryIdx].pt, later[pair.trainIdx].pt) for pair in pairs]).transpose(1, 0, 2)
        wanted = cv2.perspectiveTransform(a[None], views[first + 10] @ np.linalg.inv(views[first]))[0]
        counts.append((np.linalg.norm(wanted - b, axis=1) < 3).sum())
    return np.mean(counts)


def likeness(a, b):
    """The correlation of two pictures' detail, away from their edges."""
    details = [(np.float32(p) - cv2.GaussianBlur(np.float32(p), (0, 0), 6))[24:-24, 24:-24].ravel() for p in (a, b)]
    return np.corrcoef(*details)[0, 1]


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize(
    ("water", "h264", "gain"),
    [
        ({"contrast": 25, "noise": 1, "lamps": False}, False, 0.97),
        ({"contrast": 3, "noise": 3}, False, 3.5),
        ({"contrast": 4, "noise": 2, "specks": 200}, False, 60),
        ({"contrast": 4, "noise": 2, "specks": 80}, True, 10),
        ({"contrast": 6, "noise": 1, "caustics": 35, "lamps": False}, False, 25),
    ],
    ids=["clear", "silt", "snow", "snow in H.264", "caustics"],
)
def test_it_gives_more_true_matches_than_raw_and_clahe(tmp_path, seed, water, h264, gain):
    views = cruise(36)
    frames = compressed(film(views, seed, **water), tmp_path, 20) if h264 else film(views, seed, **water)
    clahe = [cv2.createCLAHE(3.0, (8, 8)).apply(frame) for frame in frames]
    ours, others = true_matches(tracked(frames), views), [true_matches(clip, views) for clip in (frames, clahe)]
    assert ours > max(90, gain * max(others))


SHAPES = [(1, 1, 3), (2, 3), (37, 1, 3), (90, 161, 1), (721, 1281, 3), (1080, 1920)]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", SHAPES)
def test_any_frame_comes_back_grey_and_plain_at_strength_zero(shape, dtype):
    rng, enhancer = np.random.default_rng(0), Enhancer(purpose="tracking")
    for white in 0, np.iinfo(dtype).max, np.iinfo(dtype).max, 3:
        frame = rng.integers(0, white + 1, shape, dtype)
        out = enhancer(frame)
        assert (out.shape, out.dtype, out.flags.writeable) == (shape[:2], dtype, True)
    enhancer.strength = 0
    grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) if shape[2:] == (3,) else frame.reshape(shape[:2])
    assert np.array_equal(enhancer(frame), grey)


@pytest.mark.parametrize("scale", [257, 16])
def test_sixteen_and_twelve_bits_give_the_same_picture(scale):
    frames = film(cruise(8))
    deep = tracked([frame.astype(np.uint16) * scale for frame in frames])
    assert difference(deep[-1] / 257, tracked(frames)[-1]).mean() < 1


def test_hidden_pixels_neither_steer_it_nor_change():
    (frame,), mask = film([view()], contrast=10), np.indices((HEIGHT, WIDTH)).sum(axis=0) > 200
    black, white = (alone(Packed(np.where(mask, frame, np.uint8(fill)), mask=mask)).pixels for fill in (0, 255))
    assert np.array_equal(black[mask], white[mask])
    assert (black[~mask].max(), white[~mask].min()) == (0, 255)


def test_light_and_contrast_are_the_same_everywhere():
    def spreads(frame):
        tiles = frame[16:-16, 16:-16].reshape(2, 136, 4, 112).astype(float)
        detail = np.abs(np.diff(cv2.blur(frame, (3, 3))[16:-16, 16:-12:4].astype(float))).reshape(2, 136, 4, 28)
        return [values.max() / values.min() for values in (tiles.mean(axis=(1, 3)), detail.mean(axis=(1, 3)))]

    frames = film(cruise(20), contrast=10, noise=1)
    assert min(spreads(frames[-1])) > 1.25
    light, contrast = spreads(tracked(frames)[-1])
    assert light < 1.08
    assert contrast < 1.2


CHESSBOARD = np.pad(np.kron(np.indices((6, 8)).sum(axis=0) % 2, np.ones((24, 24))), 24, constant_values=1)


def chessboard_scene(contrast):
    bed = 110 + 6 * sea_bed(3)
    top, left = (SIDE - np.array(CHESSBOARD.shape)) // 2
    bed[top : top + 192, left : left + 240] = 110 + contrast * (CHESSBOARD - 0.5)
    return cv2.GaussianBlur(bed, (0, 0), 0.9)


def chessboard_corners(frame, homography):
    lattice = np.dstack(np.meshgrid(np.arange(-3, 4), np.arange(-2, 3))).reshape(1, -1, 2) * 24.0 + SIDE / 2 - 0.5
    starts = np.float32(cv2.perspectiveTransform(lattice, homography)).reshape(-1, 1, 2)
    reach = 6 * frame.shape[1] // WIDTH
    return cv2.cornerSubPix(frame, starts.round(), (reach, reach), (-1, -1), (3, 40, 1e-3))[:, 0]


MOVES = {
    "slow pan": lambda i: {"x": 0.3 * i, "y": 0.17 * i},
    "fast pan": lambda i: {"x": 7.3 * i - 90, "y": 2.1 * i - 25},
    "shaking": lambda i: {"x": 9 * np.sin(i / 1.5), "y": 6 * np.cos(i / 2)},
    "approach": lambda i: {"zoom": 0.85 * 1.015**i, "turn": 0.004 * i},
}


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize(("contrast", "scale"), [(120, 1), (40, 1), (120, 4)])
def test_corners_stay_where_they_are_with_no_lag(move, contrast, scale):
    rng, scene, size = np.random.default_rng(0), chessboard_scene(contrast), (WIDTH * scale, HEIGHT * scale)
    views = [np.diag([scale, scale, 1]) @ view(**MOVES[move](i)) for i in range(20)]
    frames = [exposed(seen(scene, homography, size), rng, 1) for homography in views]
    shifts = np.array(
        [
            chessboard_corners(out, homography) - chessboard_corners(raw, homography)
            for out, raw, homography in list(zip(tracked(frames), frames, views, strict=True))[1::2]
        ]
    )
    assert np.linalg.norm(shifts, axis=2).mean(axis=1).max() < 0.15
    assert np.linalg.norm(shifts.mean(axis=1), axis=1).max() < 0.08  # a lag would move them all the same way


def followed(first, second, points, levels=3):
    """Where Lucas-Kanade finds `points` of one frame in the other."""
    return cv2.calcOpticalFlowPyrLK(first, second, points, None, winSize=(21, 21), maxLevel=levels)[0]


def evened(frame):
    """Lucas-Kanade would take a difference of brightness or contrast for motion."""
    detail = cv2.GaussianBlur(np.float32(frame), (0, 0), 1) - cv2.GaussianBlur(np.float32(frame), (0, 0), 3)
    return cv2.convertScaleAbs(detail / cv2.GaussianBlur(np.abs(detail), (0, 0), 5), alpha=25, beta=128)


GRID = np.float32(np.dstack(np.meshgrid(np.arange(60, WIDTH - 59, 30), np.arange(60, HEIGHT - 59, 23)))).reshape(-1, 2)


@pytest.mark.parametrize("move", ["fast pan", "approach"])
def test_stereo_disparities_are_the_raw_frames(move):
    lefts = [view(**MOVES[move](i)) for i in range(20)]
    rights = [np.array([[1, -0.03, -8], [0, 1, 0], [0, 0, 1]]) @ left for left in lefts]  # nearer lower down
    rng, scene = np.random.default_rng(0), 110 + 12 * sea_bed(4)
    raw = [[exposed(seen(scene, homography), rng, 1) for homography in eye] for eye in (lefts, rights)]
    before, after = (followed(left[-1], right[-1], GRID) for left, right in (raw, map(tracked, raw)))
    assert np.abs(after - before)[:, 0].mean() < 0.15


def corners(frame, threshold):
    return len(cv2.FastFeatureDetector.create(threshold).detect(frame))


def lasting_tracks(frames):
    """Corners of the first frame that can be followed to the last and back."""
    start = points = np.float32([k.pt for k in cv2.FastFeatureDetector.create(7).detect(frames[0])]).reshape(-1, 2)
    if not len(start):
        return 0
    for first, second in pairwise(frames + frames[-2::-1]):
        points = followed(first, second, points)
    return int((np.linalg.norm(points - start, axis=1) < 1).sum())


def assert_nothing_is_invented(frames):
    out = tracked(frames)
    for threshold in 7, 20:
        before, after = ([corners(frame, threshold) for frame in clip] for clip in (frames, out))
        assert after[0] <= before[0]
        assert sum(after) <= sum(before)
    assert lasting_tracks(out[-10:]) <= lasting_tracks(frames[-10:])


@pytest.mark.parametrize("h264", [False, True])
@pytest.mark.parametrize(("noise", "specks"), [(0.5, 0), (1.5, 0), (5, 0), (8, 0), (2, 100), (3, 400)])
def test_open_water_gains_no_corners(tmp_path, noise, specks, h264):
    frames = film([view()] * 40, contrast=0, noise=noise, specks=specks)
    assert_nothing_is_invented(compressed(frames, tmp_path) if h264 else frames)


@pytest.mark.parametrize("pattern", [0, 1.5])
def test_a_capped_lens_gains_no_corners_even_from_its_sensors_fixed_pattern(pattern):
    rng = np.random.default_rng(0)
    dark = 6 + pattern * rng.standard_normal((HEIGHT, WIDTH), np.float32)
    assert_nothing_is_invented([exposed(dark, rng, 1) for _ in range(40)])


@pytest.mark.parametrize("scale", [1, 1 / 3])
def test_real_marine_snow_gains_no_corners(data, scale):
    frames = [cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in read_frames(data / "dev/marine_snow.mp4", 50)]
    assert_nothing_is_invented([cv2.resize(f, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) for f in frames])


@pytest.mark.parametrize("seed", [0, 2])
def test_a_faint_sea_bed_is_picked_up_after_open_water(seed):
    views = cruise(36)
    descent, bottom = film([view()] * 40, seed, contrast=0), film(views, seed, contrast=2)
    clahe = [cv2.createCLAHE(3.0, (8, 8)).apply(frame) for frame in bottom]
    assert true_matches(tracked(descent + bottom)[40:], views) > max(120, 4 * true_matches(clahe, views))


def test_a_sea_bed_far_fainter_than_its_noise_is_brought_out():
    views = cruise(50)
    frames = film(views, contrast=1.1, noise=5, lamps=False)
    assert true_matches(tracked(frames)[14:], views[14:]) > max(60, 10 * true_matches(frames, views))


def test_a_lamps_beam_in_open_water_is_never_taken_for_a_moving_scene():
    assert_nothing_is_invented(film([view()] * 200, contrast=0, noise=1.5))


@pytest.mark.parametrize(
    ("water", "waits"), [({"contrast": 6, "noise": 4}, True), ({"contrast": 15, "noise": 1}, False)]
)
def test_a_tracker_is_given_no_start_until_the_noise_has_been_averaged(water, waits):
    counts = [corners(picture, 7) for picture in tracked(film(cruise(6), **water))]
    assert min(counts[0], *counts[4:]) > 1000
    assert [count < 0.2 * counts[5] for count in counts[1:4]] == [waits] * 3


def test_a_frame_that_is_mostly_black_is_not_overexposed():
    frame = film([view()], contrast=12, noise=1, lamps=False)[0]
    frame[:220] = 0
    lit = tracked([frame] * 3)[-1][250:]
    assert lit.std() > 20
    assert np.isin(lit, (0, 255)).mean() < 0.05


def test_a_still_scene_does_not_drift_in_10000_frames_and_memory_is_flat():
    rng, scene = np.random.default_rng(0), 110 + 5 * sea_bed(5)[:96, :128]
    enhancer, held = Enhancer(purpose="tracking"), []
    for index in range(10_000):
        out = enhancer(exposed(scene, rng, 2))
        if index == 50:
            early = out
        if index == 9_500:
            tracemalloc.start()
        if index in (9_600, 9_999):
            held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[1] < held[0] + 20_000
    points = np.float32([(x, y) for x in (32, 64, 96) for y in (32, 64)])
    assert np.abs(followed(early, out, points) - points).mean() < 0.1
    assert likeness(out, scene) > 0.95


@pytest.mark.parametrize("outlined", [False, True])
def test_burnt_in_telemetry_does_not_drag_the_scene(outlined):
    views = [view(x=2.5 * i, y=-1.5 * i) for i in range(25)]
    plain = film(views, contrast=5, noise=2)
    marked = [frame.copy() for frame in plain]
    for frame in marked:
        for row in 24, 48, HEIGHT - 12:
            for level, weight in [(0, 5), (255, 2)] if outlined else [(255, 2)]:
                cv2.putText(frame, "DEPTH 1203.4  HDG 271  ALT 1.8  12:04", (8, row), 0, 0.7, level, weight)
    points = GRID[(GRID[:, 1] > 70) & (GRID[:, 1] < HEIGHT - 50)]
    pictures = (evened(tracked(clip)[-1]) for clip in (plain, marked))
    shifts = np.linalg.norm(followed(*pictures, points, levels=0) - points, axis=1)
    assert shifts.mean() < 0.1
    assert shifts.max() < 0.5


@pytest.mark.parametrize("speed", [0, 0.4, 1.5, 3, 6, 11])
@pytest.mark.parametrize(("side", "contrast", "noise"), [(36, 150, 2), (60, 30, 2), (90, 24, 1), (210, 120, 2)])
def test_markers_are_found_as_often_as_in_raw_frames(side, contrast, noise, speed):
    markers = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    plate = np.pad(
        cv2.aruco.generateImageMarker(markers, 7, side), side // 3 if side < 200 else 45, constant_values=255
    ) / np.float32(255)
    rng, frames = np.random.default_rng(0), []
    for index, frame in enumerate(film([view(x=2 * i) for i in range(24)], contrast=6, noise=0, specks=15)):
        place = np.float32([[1, 0, (WIDTH - len(plate)) / 2 + (speed - 2) * (index - 12)], [0, 1, 4]])
        cover, levels = (cv2.warpAffine(layer, place, (WIDTH, HEIGHT)) for layer in (np.ones_like(plate), plate))
        scene = (1 - cover) * frame + cover * (100 - contrast / 2) + contrast * levels
        frames.append(exposed(cv2.GaussianBlur(scene, (0, 0), 0.7), rng, noise))
    settings = cv2.aruco.DetectorParameters()
    settings.minMarkerDistanceRate = 0.02  # or the plate's outline takes the marker's place
    detector = cv2.aruco.ArucoDetector(markers, settings)
    raw, ours = (sum(7 in np.ravel(detector.detectMarkers(f)[1]) for f in clip) for clip in (frames, tracked(frames)))
    assert ours >= raw > 20


@pytest.mark.parametrize("event", ["cut", "fast turn", "dropped frames", "lamps off", "one lamp on"])
@pytest.mark.parametrize("water", [{"contrast": 15, "noise": 1}, {"contrast": 5, "noise": 2}], ids=["clear", "murky"])
def test_where_the_past_is_no_help_it_leaves_no_smear(event, water):
    views = [view(x=2 * i) for i in range(15)]
    views += {
        "cut": [view(x=2 * i - 300, y=300) for i in range(4)],
        "fast turn": [view(x=28 + 70 * i, turn=0.15 * i) for i in range(1, 5)],
        "dropped frames": [view(x=2 * i, y=25, turn=0.05) for i in range(24, 28)],
    }.get(event, [view(x=2 * i) for i in range(15, 19)])
    frames, rng = film(views, **water), np.random.default_rng(1)
    lighting = {"lamps off": 0.4, "one lamp on": np.linspace(1, 1.7, WIDTH)}.get(event)
    if lighting is not None:
        frames[15:] = [exposed(frame * lighting, rng, 0.5) for frame in frames[15:]]
    for out, frame, homography in list(zip(tracked(frames), frames, views, strict=True))[15:]:
        truth = seen(sea_bed(0), homography)
        assert likeness(out, truth) > likeness(alone(frame), truth) - 0.02


@pytest.mark.parametrize("times", [[0, 1, 2], [5, 5.05, 3]], ids=["stills a second apart", "time runs back"])
def test_unrelated_frames_are_taken_singly(times):
    frames = film(cruise(3))
    assert np.array_equal(tracked(frames, times)[-1], alone(frames[-1]))


def test_a_reset_or_a_new_size_starts_anew():
    enhancer, frames = Enhancer(purpose="tracking"), film(cruise(3))
    enhancer(frames[0])
    assert not np.array_equal(enhancer(frames[1]), alone(frames[1]))
    enhancer.reset()
    assert np.array_equal(enhancer(frames[2]), alone(frames[2]))
    assert np.array_equal(enhancer(frames[2][:-1]), alone(frames[2][:-1]))


def test_options_that_do_not_apply_are_refused():
    with pytest.raises(P2uieError, match="'viewing' or 'tracking'"):
        Enhancer(purpose="slam")
    with pytest.raises(P2uieError, match="uses no model"):
        Enhancer("paper", purpose="tracking")
    with pytest.raises(P2uieError, match="not made by a Correction"):
        Enhancer(purpose="tracking").estimate(dive())


def test_it_loads_no_network_runtime():
    code = "import sys, numpy, p2uie_edge; p2uie_edge.Enhancer(purpose='tracking')(numpy.zeros((9, 9), 'u1')); "
    subprocess.run([sys.executable, "-c", code + "assert not {'torch', 'onnxruntime'} & set(sys.modules)"], check=True)
