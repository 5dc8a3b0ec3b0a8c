"""Tests that images in any container and on any scale are read to the same pixels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from cmde_jax import InputError
from cmde_jax.preprocessing.modalities.images import IMAGE_SIZE, read_images
from cmde_jax.preprocessing.modalities.reading import contains_images

COLOUR = np.random.default_rng(0).integers(256, size=(3, 20, 28, 3), dtype=np.uint8)
GREY = COLOUR[..., 0]
OPAQUE_RGBA = np.stack([GREY, GREY, GREY, np.full_like(GREY, 255)], axis=-1)
EQUIVALENT_IMAGES = {
    "unit_float": GREY / 255,
    "float32": GREY.astype(np.float32),
    "int64": GREY.astype(np.int64),
    "uint16": GREY.astype(np.uint16) * 257,
    "channel_last": GREY[..., None],
    "channel_first": GREY[:, None],
    "rgb": np.stack([GREY] * 3, axis=-1),
    "rgba": OPAQUE_RGBA,
    "rgba_float": OPAQUE_RGBA / 1,
    "list_of_arrays": list(GREY),
    "nested_lists": GREY.tolist(),
    "series": pd.Series(list(GREY), index=[7, 8, 9]),
    "pillow": [Image.fromarray(image) for image in GREY],
}


def read_pixels(values, training_values=None, shape=None):
    training = None if training_values is None else read_images(training_values, "training")[1]
    return read_images(values, "the images", training, shape)[0]


@pytest.mark.parametrize("values", EQUIVALENT_IMAGES.values(), ids=EQUIVALENT_IMAGES)
def test_read_images_is_invariant_to_container_and_dtype(values):
    assert contains_images(values)
    assert_allclose(read_pixels(values), read_pixels(GREY), atol=1e-6)


@pytest.mark.parametrize("images", [GREY, GREY // 128], ids=["photographs", "masks"])
def test_read_images_matches_new_images_to_training_scale(images):
    for training in (images, images / 255):
        for new in (images, images / 255, images / 1):
            assert_allclose(read_pixels(new, training), read_pixels(images), atol=1e-6)


def test_read_images_does_not_rescale_dark_images():
    assert_allclose(read_pixels(GREY / 80, GREY / 1), read_pixels(GREY) / 80, atol=1e-6)


def test_read_images_keeps_colour_unless_one_channel_is_requested():
    assert_allclose(read_pixels(COLOUR)[..., :1], read_pixels(GREY))
    assert_allclose(read_pixels(COLOUR.transpose(0, 3, 1, 2)), read_pixels(COLOUR))
    luma = np.array([Image.fromarray(image).convert("L") for image in COLOUR])
    assert_allclose(read_pixels(COLOUR, shape=(IMAGE_SIZE, 1)), read_pixels(luma), atol=1 / 255)


def test_read_images_reads_files_as_their_pixels(tmp_path):
    grey = GREY[0]
    exif = Image.Exif()
    exif[274] = 6  # The orientation tag: rotate by 90 degrees clockwise.
    big_endian = (grey * np.uint16(257)).astype(">u2").tobytes()
    files = {
        "plain.png": (Image.fromarray(grey), {}),
        "palette.png": (Image.fromarray(grey).convert("P"), {}),
        "deep.png": (Image.fromarray(grey.astype(np.uint16) * 257), {}),
        "deep.tiff": (Image.frombytes("I;16B", (28, 20), big_endian), {}),
        "float.tiff": (Image.fromarray(np.float32(grey)), {}),
        "rotated.png": (Image.fromarray(np.rot90(grey)), {"exif": exif}),
        "rotated.JPG": (Image.fromarray(np.rot90(grey)), {"exif": exif, "quality": 100}),
    }
    for name, (image, options) in files.items():
        image.save(tmp_path / name, **options)
    images = read_pixels([tmp_path / name for name in files])
    assert_allclose(images, np.broadcast_to(read_pixels(GREY[:1]), images.shape), atol=0.01)


def test_read_images_makes_transparent_pixels_white():
    transparent = np.dstack([COLOUR[0], np.zeros((20, 28), np.uint8)])
    assert_allclose(read_pixels([transparent]), 1, atol=1e-6)


def test_read_images_accepts_mixed_sizes():
    images = read_pixels([GREY[0], np.full((300, 70), 255, np.uint8)])
    assert_allclose(images[:1], read_pixels(GREY[:1]))
    assert_allclose(images[1], 1, atol=1e-6)


@pytest.mark.parametrize("name", ["truncated.png", "text.png", "absent.png", "."])
def test_read_images_names_row_of_unreadable_file(tmp_path, name):
    Image.fromarray(GREY[0]).save(valid_path := tmp_path / "valid.png")
    (tmp_path / "truncated.png").write_bytes(valid_path.read_bytes()[:200])
    (tmp_path / "text.png").write_text("not an image", encoding="utf-8")
    with pytest.raises(InputError, match=r"Row 2 .* cannot be read as an image"):
        read_pixels([valid_path, tmp_path / name])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([GREY[0], None], "Row 2 .* no image"),
        ([GREY[0], ""], "Row 2 .* no image"),
        ([GREY[0], GREY[0] * np.nan], "Row 2 .* infinite"),
        ([GREY[0], np.ones(5)], r"Row 2 .* not an image: it has shape \(5,\)"),
        (GREY[0], r"Pass one image as \[image\].* ndarray\(20, 28\)"),
        (COLOUR[0], r"Pass one image as \[image\]"),
        (COLOUR[..., :2], "not transparency"),
    ],
)
def test_read_images_rejects_invalid_values(values, message):
    with pytest.raises(InputError, match=message):
        read_pixels(values)


@pytest.mark.parametrize(
    ("values", "training_values"),
    [(GREY, GREY / 100 - 1), (GREY / 1, GREY / 100 - 1), (GREY / 255, GREY / 1300)],
)
def test_read_images_rejects_scale_unlike_training(values, training_values):
    with pytest.raises(InputError, match="not on the scale of the training images"):
        read_pixels(values, training_values)
