from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from helpers import dive
from PIL import Image

from p2uie_edge import P2uieError
from p2uie_edge.networks.apply import luma
from p2uie_training.config import load_config
from p2uie_training.data import layout
from p2uie_training.data.depth import BACKGROUND, read_metres
from p2uie_training.data.footage import distinct_frames
from p2uie_training.data.photos import Crops, Item, read_rgb
from p2uie_training.data.split import split
from p2uie_training.examples import Data, ExampleMixer
from p2uie_training.paper.masks import manifest
from p2uie_training.paper.masks.triage import triage
from p2uie_training.run import train


def put(path, pixels=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, pixels) if path.suffix == ".npy" else cv2.imwrite(str(path), dive() if pixels is None else pixels)
    return path


METRES = np.repeat(np.float32([2, 10_000]), 45 * 160).reshape(90, 160)


@pytest.mark.parametrize(
    ("photo", "depth", "values"),
    [
        ("P0/image_left/000_left.png", "P0/depth_left/000_left_depth.npy", METRES),
        (
            "P0/image_lcam_front/000_lcam_front.png",
            "P0/depth_lcam_front/000_lcam_front_depth.png",
            METRES[..., None].view(np.uint8),
        ),
        ("images/a.jpg", "depth/a.png", np.uint16(2000 * (METRES < 5))),
        ("images/a.jpg", "disparity/a.png", np.uint8(200 * (METRES < 5))),
    ],
)
def test_each_kind_of_depth_gives_the_background(tmp_path, photo, depth, values):
    put(tmp_path / photo), put(tmp_path / depth, values)
    (item,) = layout.clean_photos(tmp_path, 100)
    ((path, read),) = item.layers
    assert np.array_equal(read(path) / 255 > BACKGROUND, METRES > 5)


def test_real_tartanair_v2_depth_is_in_metres(data):
    metres = read_metres(next(data.glob("train/tartanair_v2/*/depth*/*.png")))
    assert 0.1 < metres.min() < np.median(metres) < 200


def test_haze_crops_turn_both_pictures_alike_and_leave_no_corner_empty(tmp_path):
    put(tmp_path / "01_hazy.png", dive() // 2 + 100), put(tmp_path / "01_GT.png", dive() // 2 + 100)
    torch.manual_seed(0)
    hazy, clear, _ = Crops(layout.haze_pairs(tmp_path), 32, 0.9, 30).draw(200)
    assert torch.equal(hazy, clear)
    assert hazy.min() >= 99 / 255


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_photos_are_read_upright(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(dive()).save(tmp_path / name, exif=exif)
    assert np.array_equal(read_rgb(tmp_path / name), cv2.imread(str(tmp_path / name))[..., ::-1])


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("grey", [False, True])
def test_train_and_adapt_see_a_sensors_bits_at_full_range(tmp_path, bits, name, grey):
    picture = cv2.normalize(dive(), None, 0, 250, cv2.NORM_MINMAX)
    picture = picture[..., 1] if grey else picture
    noise = np.random.default_rng(0).integers(2 ** (bits - 8), size=picture.shape, dtype=np.uint16)
    path = put(tmp_path / name, (picture.astype(np.uint16) << bits - 8) + noise)
    wanted = np.dstack([picture] * 3) if grey else picture[..., ::-1]
    assert np.array_equal(read_rgb(path), wanted)
    ((_, sampled),) = distinct_frames([path], 1)
    assert np.abs(sampled.astype(int) - wanted).max() <= 1


def test_a_photo_that_cannot_be_decoded_is_named_before_training(tmp_path):
    Image.fromarray(dive()).convert("CMYK").save(put(tmp_path / "clean/a.jpg"))
    with pytest.raises(P2uieError, match=r"a\.jpg: CMYK"):
        layout.clean_photos(tmp_path, 100)
    (tmp_path / "clean/a.jpg").write_text("<html>")
    with pytest.raises(P2uieError, match=r"a\.jpg: not a readable"):
        layout.clean_photos(tmp_path, 100)


def test_the_documented_folders_are_told_apart(tmp_path):
    in_air = [
        "Clean/a.jpg",
        "haze/GT/1_GT.png",
        "own/images/b.jpg",
        "town/P0/image_left/0_left.png",
        "town/P0/image_right/0.png",
    ]
    others = [
        "haze/hazy/1_hazy.png",
        "own/disparity/b.png",
        "town/P0/depth_left/0_left_depth.npy",
        "town/P0/seg_left/0.png",
    ]
    for name in *in_air, *others, "Underwater/dive/c.jpg", "water_masks/c.png", "masks/frames/d.jpg":
        put(tmp_path / name, METRES if name.endswith(".npy") else None)
    layout.check_folders(tmp_path, tmp_path / "masks")
    clean = layout.clean_photos(tmp_path, 100, tmp_path / "masks")
    assert [item.photo for item in clean] == [tmp_path / name for name in in_air]
    (item,) = layout.real_photos(tmp_path)
    assert (item.photo, item.layers[0].path) == (tmp_path / "Underwater/dive/c.jpg", tmp_path / "water_masks/c.png")


@pytest.mark.parametrize(
    "frame",
    [
        lambda dive, index: Item(Path(f"underwater/dive{dive}/IMG_{index}.jpg")),
        lambda dive, index: Item(Path(f"town/P{dive:03}/image_left/{index:06}_left.png")),
        lambda dive, index: Item(Path(f"frames/GOPR{dive}-{index:06}.jpg"), dive=f"GOPR{dive}"),
    ],
)
def test_whole_dives_are_held_out_and_never_trained_on(frame):
    dives = {frame(dive, index): dive for dive in range(400) for index in range(3)}
    items = list(dives)
    held_out, trained = split(items, True), split(items, False)
    assert sorted(held_out + trained, key=items.index) == items
    assert not {dives[item] for item in held_out} & {dives[item] for item in trained}
    assert 10 < len(held_out) / 3 < 35
    assert set(split(items[:600], True)) <= set(held_out)


def test_a_single_dive_holds_out_its_last_frames():
    items = [Item(Path(f"dive/{index}.jpg")) for index in sorted(range(200), key=str)]
    assert sorted(int(item.photo.stem) for item in split(items, True)) == list(range(190, 200))
    assert len(split(items, False)) == 190


def test_whole_photos_are_only_squashed_and_mirrored(tmp_path):
    put(tmp_path / "clean/a.png")
    batch = ExampleMixer(load_config("paper", ["size=32"]), Data(tmp_path), {"bias": 40}, False).draw()
    wanted = torch.from_numpy(dive()).flip(-1).permute(2, 0, 1)[None] / 255
    wanted = torch.nn.functional.adaptive_avg_pool2d(wanted, 32)[0]
    errors = [min((target - view).abs().mean() for view in (wanted, wanted.flip(-1))) for target in batch.target[0]]
    assert max(errors) < 2 / 255


def test_the_ablations_switches_change_the_examples(tmp_path):
    for name, level in ("clean/a.png", 20), ("underwater/b.png", 51), ("labels/b.png", 204):
        put(tmp_path / name, np.full((40, 40, 3), level, np.uint8))
    layout.check_folders(tmp_path, None)
    switches = "haze.mix={haze: 0, synthetic_haze: 8}", "final.mix={cascade: 0, labelled: 8}", "size=32"
    config = load_config("paper", switches)
    hazy, labelled = (ExampleMixer(config, Data(tmp_path), s.mix, False).draw() for s in (config.haze, config.final))
    assert (hazy.target == 20 / 255).all()
    assert (hazy.image > hazy.target[0]).all()
    assert torch.allclose(hazy.image[:, 0], hazy.image[:, 2])  # the haze is grey
    assert (labelled.image.unique().item(), labelled.target.unique().item()) == pytest.approx((0.2, 0.8))


def test_metered_haze_is_as_bright_as_its_target_and_of_every_thickness(tmp_path):
    put(tmp_path / "haze/1_GT.png", dive() // 2), put(tmp_path / "haze/1_hazy.png", dive() // 8 + 180)
    torch.manual_seed(0)
    batch = ExampleMixer(load_config("mini", ["size=32"]), Data(tmp_path), {"haze": 400}, False).draw()
    hazy, clear = luma(batch.image).flatten(1), luma(batch.target[0]).flatten(1)
    assert torch.allclose(hazy.mean(1), clear.mean(1), atol=0.005)
    contrast = hazy.std(1) / clear.std(1)
    assert contrast.min() < 0.15 < 0.8 < contrast.max() <= 1


@pytest.mark.parametrize(("use", "regions"), [("foreground", {0}), ("background", {1}), ("both", {0, 1})])
def test_stage_three_never_stitches_its_targets(tmp_path, use, regions):
    for kind, level in zip(manifest.PICTURES, (0, 51, 204, 255 * (METRES > 5)), strict=True):
        put(manifest.picture(tmp_path, kind, "a"), np.broadcast_to(level, (90, 160)).astype(np.uint8))
    manifest.start(tmp_path)
    manifest.add(tmp_path, "a", use, "")
    torch.manual_seed(0)
    batch = ExampleMixer(load_config("smoke"), Data(tmp_path), {"cascade": 40}, False).draw()
    background = batch.water.flatten(1).amax(1)
    used = batch.weight.flatten(1).any(1)
    assert set(background[used].tolist()) == regions
    assert torch.allclose(batch.target[0].flatten(1)[used], (0.8 - 0.6 * background[used])[:, None], atol=0.01)
    assert 0.2 < batch.weight.mean() < 0.8


def test_triage():
    top = torch.zeros(20, 20, dtype=torch.bool)
    top[:10] = True
    corner = top.clone()
    corner[:, 5:] = False
    cases = [(top, top), (corner, top), (top, corner), (top, ~top), (top & False, top & False)]
    assert [triage(mask, water_probability.float())[0] for mask, water_probability in cases] == [
        "both",
        "background",
        "foreground",
        "discard",
        "foreground",
    ]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([], "no in-air photos"),
        (["clean/a.jpg"], "no pairs named"),
        (["haze/1_hazy.jpg", "haze/1_GT.jpg", "haze/2_hazy.jpg"], r"2_hazy\.jpg: it has no clear twin"),
        (["clean/a.jpg", "haze/1_hazy.jpg", "haze/1_GT.jpg"], "underwater: no such folder"),
        (
            ["clean/a.jpg", "underwater/a.jpg", "dives/monday/a.jpg"],
            "monday: the footage here could be in air or under",
        ),
        (["clean/a.jpg", "survey/images/a.jpg"], "images: the footage here"),
        (["clean/a.jpg", "a.jpg"], "data: the footage here"),
        (["images/a.jpg", "images/b.jpg", "disparity/a.png"], r"b\.jpg: it has no map"),
    ],
)
def test_faults_in_the_data_are_named_before_training(tmp_path, files, message):
    (tmp_path / "data").mkdir()
    for name in files:
        put(tmp_path / "data" / name)
    with pytest.raises(P2uieError, match=message):
        train(load_config("smoke"), "all", tmp_path / "data", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_lites_recipe_never_takes_in_air_photos_for_underwater_ones(tmp_path):
    put(tmp_path / "data/clean/a.jpg")
    with pytest.raises(P2uieError, match="underwater: no such folder"):
        train(load_config("lite"), "all", tmp_path / "data", tmp_path / "run")
    (tmp_path / "data/dives").mkdir()
    (tmp_path / "data/dives/monday.mp4").touch()
    with pytest.raises(P2uieError, match="dives: the footage here"):
        train(load_config("lite"), "all", tmp_path / "data", tmp_path / "run")


def final_mix(folder, text, *overrides):
    (folder / "mine.yaml").write_text(text)
    return load_config(str(folder / "mine.yaml"), overrides).final.mix


def test_a_mix_replaces_its_bases_and_set_changes_one_kind(tmp_path, caplog):
    text = "format: 2\nbase: lite\nfinal: {mix: {real: 4, air: 1}}"
    assert final_mix(tmp_path, text) == {"real": 4, "air": 1}
    assert final_mix(tmp_path, text, "final.mix.dive=2", "final.mix.air=0") == {"real": 4, "dive": 2}
    assert final_mix(tmp_path, "format: 2\nbase: smoke\nfinal: {steps: 5}") == {"cascade": 16}
    assert not caplog.text


def test_a_format_1_mix_is_merged_with_its_bases(tmp_path, caplog):
    mix = final_mix(tmp_path, "base: lite\nfinal: {mix: {air: 5, real: 11, dark: 0}}")
    assert list(mix.items()) == [("real", 11), ("dive", 3), ("shallow", 5), ("air", 5)]
    assert "final.mix also has its base's dive, shallow;" in caplog.text
    (tmp_path / "again.yaml").write_text(load_config(str(tmp_path / "mine.yaml")).as_yaml())
    assert load_config(str(tmp_path / "again.yaml")) == load_config(str(tmp_path / "mine.yaml"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("final: {stpes: 5}", r"final\.stpes"),
        ("final: {steps: many}", r"final\.steps"),
        ("final: {mix: {fog: 1}}", "fog is not one of"),
        ("water: {types: salty}", r"water\.types"),
        ("format: 3", "format 3 is not one"),
        ("format: 2\nbase:", "`base` is empty"),
        ("final: {mix: [real, air]}", "incompatible container types"),
        ("size: [", "not valid YAML"),
        ("base: mine.yaml", "its own base"),
        ("seed: 1\nseed: 2", "duplicate key"),
    ],
)
def test_faults_in_a_config_are_named(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(P2uieError, match=message):
        load_config(str(tmp_path / "mine.yaml"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(tmp_path, encoding):
    (tmp_path / "mine.yaml").write_text("base: lite\r\nfinal:\r\n  learning_rate: 1e-4\r\n", encoding)
    assert load_config(str(tmp_path / "mine.yaml")).final.learning_rate == 1e-4
    (tmp_path / "manifest.yaml").write_text("format: 1\r\n007: Both # mine", encoding)
    manifest.add(tmp_path, "b", "discard", "")
    assert manifest.read(tmp_path) == {"007": "both", "b": "discard"}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a: bakground", "line 3"),
        ("../a: both", "line 3"),
        ("b: discard", "listed before"),
        ("a: both", "no such file"),
    ],
)
def test_a_bad_manifest_row_is_named(tmp_path, row, message):
    (tmp_path / "manifest.yaml").write_text(f"format: 1\nb: both\n{row}\n")
    with pytest.raises(P2uieError, match=message):
        manifest.training_items(tmp_path)
