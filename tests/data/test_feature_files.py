"""Ready-made features of every layout reach the store unchanged, or are reported."""

import base64
import shutil

import h5py
import numpy as np
import pytest

from varicap import VaricapError, VaricapWarning


def pixel_boxes(rows):
    return np.tile(np.float32([10, 5, 40, 10]), (len(rows), 1))  # in a photo of 40 x 20


def tsv_rows(album):
    return [
        b"\t".join(
            [b"p%d\t40\t20\t%d" % (n, len(rows)), *map(base64.b64encode, (pixel_boxes(rows), rows))]
        )
        for n, rows in enumerate(album.rows)
    ]


def assert_stored(dataset, album, *, boxes):
    assert len(dataset) == album.size
    for n, rows in enumerate(album.rows):
        features, corners = dataset.features[n]
        np.testing.assert_array_equal(features, rows.astype(np.float16), strict=True)
        if boxes:
            assert corners.tolist() == [[0.25, 0.25, 1, 0.5]] * len(rows)
        else:
            assert corners is None


def test_ragged_features_without_boxes_or_photos(album):
    dataset = album.prepare(features=album.features)
    assert_stored(dataset, album, boxes=False)
    assert (dataset.features.encoder, dataset.photo(0)) == (None, None)


def test_boxes_inside_with_the_size(album):
    for n, rows in enumerate(album.rows):
        arrays = {"x": rows, "bbox": pixel_boxes(rows), "image_w": 40, "image_h": 20}
        np.savez_compressed(album.features / f"p{n}.npz", **arrays, info={"pickled": "unread"})
    assert_stored(album.prepare(features=album.features), album, boxes=True)


def test_pixel_boxes_in_a_second_folder_need_the_photos(album, tmp_path):
    (tmp_path / "boxes").mkdir()
    for n, rows in enumerate(album.rows):
        np.save(tmp_path / "boxes" / f"p{n}.png.npy", pixel_boxes(rows))
    options = {"features": album.features, "boxes": tmp_path / "boxes"}
    with pytest.raises(VaricapError, match=r"boxes in pixels.*Pass `images`"):
        album.prepare(**options)
    assert_stored(album.prepare(**options, images=album.photos), album, boxes=True)


@pytest.mark.parametrize(
    ("arrange", "regions"),
    [(lambda m: m, 4), (lambda m: m.transpose(2, 0, 1)[None], 4), (lambda m: m[0, 0], 1)],
)
def test_feature_maps_and_vectors(album, arrange, regions):
    feature_map = np.arange(24).reshape(2, 2, 6)
    for n in range(album.size):
        np.savez(album.features / f"p{n}.npz", arrange(feature_map))
    features, _ = album.prepare(features=album.features).features[0]
    assert features.tolist() == feature_map.reshape(4, 6)[:regions].tolist()


@pytest.mark.parametrize("in_parts", [False, True])
def test_bottom_up_tsv_in_any_order(album, tmp_path, in_parts):
    rows, folder = tsv_rows(album)[::-1], tmp_path / "tables"
    folder.mkdir()
    (folder / "train.tsv.0").write_bytes(b"\r\n".join(rows[:25] if in_parts else rows))
    (folder / "train.tsv.1").write_bytes(b"\n".join(rows[24:]))  # one row comes twice
    source = folder if in_parts else folder / "train.tsv.0"
    assert_stored(album.prepare(features=source), album, boxes=True)


def test_damaged_tsv_rows_are_named_by_line(album, tmp_path):
    rows = tsv_rows(album)
    rows[1], rows[2], rows[3] = rows[1][:20], rows[2][:-3], rows[3].replace(b"\t2\t", b"\t3\t")
    (tmp_path / "all.tsv").write_bytes(b"\n".join(rows))
    with pytest.warns(VaricapWarning):
        assert len(album.prepare(features=tmp_path / "all.tsv")) == album.size - 3
    for n in (1, 2, 3):
        assert f"all.tsv, line {n + 1}" in album.problems()[f"p{n}.png"]["cause"]


@pytest.mark.parametrize("layout", ["arrays", "suffixes", "groups", "stacked"])
def test_hdf5(album, tmp_path, layout):
    album.rows = [rows[:2] for rows in album.rows]
    boxes = pixel_boxes(album.rows[0]) / [40, 20, 40, 20]
    with h5py.File(tmp_path / "all.h5", "w") as file:
        if layout == "stacked":
            file["image_ids"] = [f"p{n}" for n in range(album.size)][::-1]
            file["features"], file["boxes"] = album.rows[::-1], [boxes] * album.size
        for n, rows in enumerate(album.rows):
            if layout == "arrays":
                file[f"p{n}"] = rows
            elif layout != "stacked":
                prefix = f"p{n}_" if layout == "suffixes" else f"p{n}/"
                file[prefix + "features"], file[prefix + "boxes"] = rows, boxes
    assert_stored(album.prepare(features=tmp_path / "all.h5"), album, boxes=layout != "arrays")


def test_bad_features_are_listed_together(album):
    ones = np.ones((2, 6))
    faults = {
        "NaN": {"feat": ones * np.nan},
        "too large for float16": {"feat": ones * 1e6},
        "width 5": {"feat": ones[:, :5]},
        "shape (0, 6)": {"feat": ones[:0]},
        "pickle": {"feat": np.array([{}], object)},
        "Name one 'feat'": {"a": ones, "b": ones},
        "for 2 regions": {"feat": ones, "boxes": np.ones((3, 4))},
        "not x1, y1, x2, y2": {"feat": ones, "boxes": [[0.6, 0.6, 0.2, 0.2]] * 2},
    }
    for n, arrays in enumerate(faults.values()):
        np.savez(album.features / f"p{n}.npz", **arrays)
    (album.features / "p8.npz").unlink()
    (album.features / "p9.npz").write_bytes((album.features / "p9.npz").read_bytes()[:100])
    with pytest.warns(VaricapWarning):
        dataset = album.prepare(features=album.features, max_skipped=0.25)
    for n, cause in enumerate([*faults, "Nothing in", "Cannot read"]):
        assert cause in album.problems()[f"p{n}.png"]["cause"]
    assert dataset.ids[0] == "p10.png"
    np.testing.assert_array_equal(dataset.features[0][0], album.rows[10].astype(np.float16))


def test_a_named_encoder_is_recorded_but_not_loaded(album):
    for n in range(album.size):
        np.savez(album.features / f"p{n}.npz", feat=np.ones((5, 6)))
    with pytest.raises(VaricapError, match=r"has 5 regions.*gives 17"):
        album.prepare(features=album.features, encoder="no/such-model")
    spec = album.prepare(features=album.features, encoder="no/such-model", grid=2).features.encoder
    assert (spec.name, spec.grid) == ("no/such-model", 2)


def test_what_is_no_feature_source(album):
    with pytest.raises(VaricapError, match="name their folder"):
        album.prepare(features=album.features / "p0.npz")
    with pytest.raises(VaricapError, match="holds no features"):
        album.prepare(features=album.photos)
    shutil.rmtree(album.features)
    with pytest.raises(VaricapError, match="No such file"):
        album.prepare(features=album.features)


def test_real_bottom_up_features(real_data, album):
    folder = real_data / "formats/karpathy"
    album.captions, album.save = folder / "dataset_coco_testing.json", lambda: None
    boxes = folder / "bu/cocobu_box_relative"
    dataset = album.prepare(features=folder / "bu/cocobu_att", boxes=boxes, images=folder)
    features, corners = dataset.features[dataset.ids.index("184613")]
    assert features.shape == (47, 2048)
    np.testing.assert_allclose(corners, np.load(boxes / "184613.npy"), atol=1e-6)
