"""Tests that image files keep their bit depth and polarity, and that no page is dropped."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from cmde_jax import InputError
from cmde_jax.preprocessing.modalities.image_files import decode_image
from cmde_jax.preprocessing.modalities.images import read_images

RGB = np.random.default_rng(0).integers(1024, size=(20, 28, 3), dtype=np.uint16)
GREY = RGB[..., 0].copy()
GREY_8_BIT = (GREY // 4).astype(np.uint8)
OPAQUE = np.full_like(GREY, 65535)
PPM_HEADER = b" 28 20 65535\n"


def read_image(source):
    return read_images([source], "the images")[0]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        pytest.param(imagecodecs.png_encode(RGB), RGB, id="png"),
        pytest.param(imagecodecs.png_encode(np.dstack([RGB, OPAQUE])), RGB, id="png_alpha"),
        pytest.param(imagecodecs.png_encode(np.dstack([GREY, OPAQUE])), GREY, id="png_grey_alpha"),
        pytest.param(imagecodecs.jpeg2k_encode(RGB, level=0), RGB, id="jpeg2000"),
        pytest.param(b"P6" + PPM_HEADER + RGB.astype(">u2").tobytes(), RGB, id="ppm"),
        pytest.param(b"P3" + PPM_HEADER + " ".join(map(str, RGB.flat)).encode(), RGB, id="plain"),
    ],
)
def test_read_images_keeps_low_byte(tmp_path, data, expected):
    (path := tmp_path / "image").write_bytes(data)
    assert_allclose(read_image(path), read_image(expected), atol=1e-7)
    with Image.open(path) as image:
        assert_allclose(read_image(image), read_image(expected), atol=1e-7)


@pytest.mark.parametrize(
    ("samples", "options", "expected"),
    [
        (RGB, {"photometric": "rgb", "compression": "lzw"}, RGB),
        (RGB, {"photometric": "rgb", "byteorder": ">", "bigtiff": True}, RGB),
        (RGB.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}, RGB),
        (np.dstack([RGB, OPAQUE]), {"photometric": "rgb", "extrasamples": ["assocalpha"]}, RGB),
        (np.float32(RGB / 65535), {"photometric": "rgb"}, RGB),
        (np.dstack([65535 - RGB, 0 * GREY]), {"photometric": "separated"}, RGB),
        (65535 - GREY, {"photometric": "miniswhite"}, GREY),
        (4095 - GREY, {"photometric": "miniswhite", "bitspersample": 12}, GREY),
        (255 - GREY_8_BIT, {"photometric": "miniswhite"}, GREY_8_BIT),
        (GREY_8_BIT.view(np.int8), {}, GREY_8_BIT.view(np.int8)),
    ],
)
def test_read_images_interprets_tiff_samples(tmp_path, samples, options, expected):
    tifffile.imwrite(path := tmp_path / "image.tif", samples, **options)
    assert_allclose(read_image(path), read_image(expected), atol=1e-6)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_decode_image_orients_deep_tiff_as_pillow_does(tmp_path, orientation):
    for name, dtype in (("deep.tif", np.uint16), ("shallow.tif", np.uint8)):
        tags = [(274, "H", 1, orientation)]
        tifffile.imwrite(tmp_path / name, (RGB // 4).astype(dtype), extratags=tags)
    deep, shallow = (decode_image(tmp_path / name, name) for name in ("deep.tif", "shallow.tif"))
    assert_array_equal(deep, shallow)


@pytest.mark.parametrize("suffix", ["tif", "gif", "png", "webp"])
def test_read_images_rejects_multiple_pages(tmp_path, suffix):
    first, second = Image.fromarray(GREY_8_BIT), Image.fromarray(255 - GREY_8_BIT)
    first.save(path := tmp_path / f"stack.{suffix}", save_all=True, append_images=[second])
    with Image.open(path) as image:
        for source in (path, image):
            with pytest.raises(InputError, match=r"Row 1 .* 2 pages or frames"):
                read_image(source)
        image.seek(1)
        assert_array_equal(read_image(image), read_image(image.copy()))


def test_read_images_rejects_imagej_stack_with_one_header(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", np.stack([GREY] * 5), imagej=True, truncate=True)
    with pytest.raises(InputError, match="5 pages"):
        read_image(path)


def test_read_images_ignores_thumbnails_and_previews(tmp_path):
    with tifffile.TiffWriter(tmp_path / "scan.tif") as writer:
        writer.write(GREY)
        writer.write(GREY[::2, ::2], subfiletype=1)
    assert_array_equal(read_image(tmp_path / "scan.tif"), read_image(GREY))
    photo = Image.fromarray(GREY_8_BIT)
    photo.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[photo], quality=100)
    assert_allclose(read_image(tmp_path / "a.jpg"), read_image(GREY_8_BIT), atol=0.01)


def test_read_images_uses_pixels_of_modified_pillow_image(tmp_path):
    (path := tmp_path / "image.png").write_bytes(imagecodecs.png_encode(RGB))
    with Image.open(path) as image:
        image.paste("white", (0, 0, *image.size))
        assert_allclose(read_image(image), 1, atol=1e-6)


@pytest.mark.parametrize("byte_count", [4, 6, 40, 120, 600])
def test_read_images_names_row_of_truncated_deep_file(tmp_path, byte_count):
    tifffile.imwrite(path := tmp_path / "image", RGB, compression="zlib")
    for data in (path.read_bytes(), imagecodecs.png_encode(RGB)):
        path.write_bytes(data[:byte_count])
        with pytest.raises(InputError, match=r"Row 1 .* cannot be read as an image"):
            read_image(path)
