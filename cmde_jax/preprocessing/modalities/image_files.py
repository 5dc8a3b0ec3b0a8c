"""Decoding of one image file to upright pixels at the file's full bit depth.

Pillow decodes most files. It reduces colour to 8 bits and ignores the photometric interpretation
of deep TIFFs, so those files go to imagecodecs and tifffile, which are imported on first use.
"""

import contextlib
import os
import struct
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps

from cmde_jax.errors import InputError

if TYPE_CHECKING:
    from tifffile import TiffPage

DECODING_ERRORS = (OSError, ValueError, SyntaxError, RuntimeError, LookupError, struct.error)
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# In these formats the first frame is the complete image, and the others are previews or layers.
COMPOSITE_FORMATS = ("MPO", "PSD")
PNG_BIT_DEPTH_OFFSET = 24
JPEG2000_SIZE_MARKER, JPEG2000_BIT_DEPTH_OFFSET = b"\xff\x4f\xff\x51", 42


def decode_image(source: Any, location: str) -> np.ndarray:
    """Return the pixels of `source`, which is a path or a Pillow image.

    Raises:
        InputError: If `source` is unreadable or has several pages. The message starts with
            `location`.
    """
    is_pillow_image = isinstance(source, Image.Image)
    try:
        return _read_pillow_image(source) if is_pillow_image else _read_file(source)
    except (*DECODING_ERRORS, Image.DecompressionBombError) as error:
        name = getattr(source, "filename", "a Pillow image") if is_pillow_image else source
        cause = getattr(error, "strerror", None) or error
        raise InputError(
            f"{location} names {name}, which cannot be read as an image ({cause}). "
            "Correct the path, replace the file or drop the row."
        ) from error


def _read_file(path: str | os.PathLike[str]) -> np.ndarray:
    with open(path, "rb") as file:
        is_tiff = file.read(4) in TIFF_SIGNATURES
    if is_tiff and (pixels := _read_deep_tiff(path)) is not None:
        return pixels
    with Image.open(path) as image:
        if not is_tiff and image.format not in COMPOSITE_FORMATS:
            _check_page_count(getattr(image, "n_frames", 1))
        if (pixels := _read_deep_colour(image, Path(path))) is not None:
            return _apply_orientation(pixels, image.getexif().get(ExifTags.Base.Orientation, 1))
        return _convert_to_array(image)


def _read_pillow_image(image: Image.Image) -> np.ndarray:
    """Return the pixels of `image`, from its file if it is unmodified since `Image.open`."""
    pixels = _convert_to_array(image)
    is_unmodified = False
    if (path := getattr(image, "filename", None)) and image.tell() == 0:
        with contextlib.suppress(OSError), Image.open(path) as original:
            is_unmodified = np.array_equal(pixels, _convert_to_array(original))
    return _read_file(path) if path and is_unmodified else pixels


def _convert_to_array(image: Image.Image) -> np.ndarray:
    """Return upright pixels. Deep grey images keep their mode, as `convert` clips them at 255."""
    image = ImageOps.exif_transpose(image)
    if image.mode[0] in "IF":
        return np.asarray(image)
    return np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))


def _check_page_count(page_count: int) -> None:
    if page_count > 1:
        raise ValueError(
            f"it has {page_count:,} pages or frames, and a row takes one image: save the page to "
            "use as a file of its own, or pass each page as a modality"
        )


def _read_deep_colour(image: ImageFile.ImageFile, path: Path) -> np.ndarray | None:
    """Return 16-bit pixels if `image` has several channels of over 8 bits, and otherwise None."""
    if image.mode not in ("LA", "RGB", "RGBA") or image.format not in ("PNG", "JPEG2000", "PPM"):
        return None
    data = path.read_bytes()
    if image.format == "PNG" and data[PNG_BIT_DEPTH_OFFSET] > 8:
        import imagecodecs

        return imagecodecs.png_decode(data)
    if image.format == "JPEG2000":
        bit_depth = data[data.index(JPEG2000_SIZE_MARKER) + JPEG2000_BIT_DEPTH_OFFSET] + 1
        if 8 < bit_depth <= 16:
            import imagecodecs

            return _scale_to_uint16(imagecodecs.jpeg2k_decode(data), 2**bit_depth - 1)
    if image.format == "PPM":
        codec, _, offset, arguments = image.tile[0]
        if isinstance(arguments, tuple) and (max_value := arguments[-1]) > 255:
            shape = (image.height, image.width, 3)
            if codec == "ppm_plain":
                samples = np.array(data[offset:].split(), np.uint16)
            else:
                samples = np.frombuffer(data, ">u2", np.prod(shape), offset)
            return _scale_to_uint16(samples.reshape(shape), max_value)
    return None


def _read_deep_tiff(path: str | os.PathLike[str]) -> np.ndarray | None:
    """Return the pixels of a TIFF file, or None if its samples are unsigned and of at most 8 bits.

    Raises:
        ValueError: If the file has several pages, at any bit depth.
    """
    import tifffile

    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        pages = (other.aspage() for other in file.pages)
        _check_page_count(sum(not (other.is_reduced or other.is_mask) for other in pages))
        # ImageJ can store a stack behind the header of a single page.
        _check_page_count(max(file.series[0].size // max(page.size, 1), page.imagedepth))
        is_unsigned = page.sampleformat == tifffile.SAMPLEFORMAT.UINT
        if is_unsigned and np.max(page.bitspersample) <= 8:
            return None
        pixel_count = page.imagelength * page.imagewidth
        if Image.MAX_IMAGE_PIXELS and pixel_count > 2 * Image.MAX_IMAGE_PIXELS:
            raise Image.DecompressionBombError(f"its {pixel_count:,} pixels exceed Pillow's limit")
        samples = page.asarray()
        if "S" in page.axes:
            samples = np.moveaxis(samples, page.axes.index("S"), -1)
        pixels = _interpret_tiff_samples(np.atleast_3d(samples), page)
        return _apply_orientation(pixels, page.tags.valueof("Orientation", 1))


def _interpret_tiff_samples(samples: np.ndarray, page: "TiffPage") -> np.ndarray:
    """Return grey or RGB channels with black at 0, followed by straight alpha if there is any."""
    from tifffile import EXTRASAMPLE, PHOTOMETRIC

    supported_extras = ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
    if page.extrasamples and page.extrasamples not in supported_extras:
        raise ValueError(f"its {samples.shape[2]} channels are not grey or RGB with transparency")
    colours, alpha = np.split(samples, [samples.shape[2] - len(page.extrasamples)], axis=2)
    is_unsigned = samples.dtype.kind == "u"
    max_value = 2**page.bitspersample - 1 if is_unsigned else 1
    if EXTRASAMPLE.ASSOCALPHA in page.extrasamples:
        straight = np.divide(colours, alpha, out=np.zeros(colours.shape), where=alpha > 0)
        colours = (straight.clip(0, 1) * max_value).astype(samples.dtype)
    photometric = page.tags.valueof("PhotometricInterpretation", PHOTOMETRIC.MINISBLACK)
    if photometric == PHOTOMETRIC.MINISWHITE and is_unsigned:
        colours = max_value - colours
    elif photometric == PHOTOMETRIC.SEPARATED and is_unsigned and colours.shape[2] == 4:
        inverted = max_value - colours
        colours = (inverted[..., :3] * (inverted[..., 3:] / max_value)).astype(samples.dtype)
    elif photometric not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB):
        raise ValueError(
            f"{PHOTOMETRIC(photometric).name} samples of type {samples.dtype} are not "
            "supported: save it as RGB, or as grey with black at 0"
        )
    if alpha.size and is_unsigned:
        alpha = (alpha * (np.iinfo(samples.dtype).max / max_value)).astype(samples.dtype)
    return np.concatenate([colours, alpha], axis=2)


def _scale_to_uint16(samples: np.ndarray, max_value: int) -> np.ndarray:
    return np.rint(np.minimum(samples / max_value, 1) * 65535).astype(np.uint16)


def _apply_orientation(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Return `pixels` upright, according to an EXIF or TIFF `orientation` code from 1 to 8."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels
