"""Pairing files by name."""

from pathlib import Path

import pytest

from p2uie_edge.errors import P2uieError
from p2uie_edge.io.pairs import match, one_to_one, partners


def paths(*names):
    return [Path(name) for name in names]


def test_data_sets_that_reuse_names_keep_their_own_pairs():
    hazy = paths("dense/hazy/01_hazy.png", "nh/01_hazy.png", "hazy/o/01_HAZY.jpg")
    clear = paths("dense/GT/01_GT.png", "nh/01_GT.png", "clear/o/01_gt.png")
    assert one_to_one(hazy, clear[::-1], ("hazy", "clear"), "_(hazy|gt)") == dict(zip(hazy, clear, strict=True))


def test_a_missing_partner_is_not_borrowed_from_another_folder():
    with pytest.raises(P2uieError, match=r"nh/01_hazy.png: it has no clear"):
        one_to_one(paths("dense/01_hazy.png", "nh/01_hazy.png"), paths("dense/01_GT.png"), ("", "clear"), "_(hazy|gt)")
    with pytest.raises(P2uieError, match=r"b.png: it has no photo \(nor have 1 more\)"):
        one_to_one(paths("a.jpg"), paths("a.png", "b.png", "c.png"), ("photo", "mask"))


def test_match_leaves_out_files_with_no_partner():
    assert match(paths("x/a.jpg", "x/b.jpg"), paths("m/a.png"), "mask") == {Path("x/a.jpg"): Path("m/a.png")}


def test_partners_are_in_the_same_subfolder_and_prefer_the_same_extension(tmp_path):
    raw, ref = tmp_path / "raw", tmp_path / "ref"
    (ref / "one").mkdir(parents=True)
    for name in "a.jpg", "a.png":
        (ref / "one" / name).touch()
    assert partners([raw / "one/a.png"], raw, ref, "reference") == {raw / "one/a.png": ref / "one/a.png"}
    with pytest.raises(P2uieError, match="more than one reference of this name"):
        partners([raw / "one/a.tif"], raw, ref, "reference")
    with pytest.raises(P2uieError, match="has no reference of this name"):
        partners([raw / "two/a.png"], raw, ref, "reference")
