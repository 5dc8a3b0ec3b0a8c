"""Conversion of arrays and files to square images of one size, with black at 0 and white at 1."""

import os
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from cmde_jax.errors import InputError
from cmde_jax.preprocessing.modalities.image_files import decode_image

IMAGE_SIZE = 32  # The side length, in pixels, to which training images are resized.
FILE_NAME_PATTERN = re.compile(r"(?i)\.(png|jpe?g|tiff?|bmp|gif|webp)\s*$")
LUMA_WEIGHTS = np.array([[0.299], [0.587], [0.114]], np.float32)
WHITE_LEVELS = {"uint8": 255.0, "uint16": 65535.0, "bool": 1.0}  # Other dtypes imply none.
# Images of other dtypes have white at 1 or at 255 if their largest pixel value is below these.
MAX_UNIT_RANGE_PEAK, MAX_BYTE_RANGE_PEAK = 1.5, 400


class PixelRange(NamedTuple):
    """The scale of a set of images.

    Attributes:
        white: The inferred white level, or 0 if the dtype of every image implied its own.
        minimum: The smallest pixel value after scaling, or 0 if that is smaller.
        maximum: The largest pixel value after scaling, or 0 if that is larger.
    """

    white: float
    minimum: float
    maximum: float


def is_image(item: Any) -> bool:
    """Return whether `item` is an image path, a Pillow image, or an array of two or more axes."""
    if isinstance(item, str | os.PathLike):
        return FILE_NAME_PATTERN.search(str(item)) is not None
    return isinstance(item, Image.Image) or np.ndim(item) > 1


def read_images(
    values: Any, name: str, training: PixelRange | None = None, shape: tuple[int, int] | None = None
) -> tuple[np.ndarray, PixelRange]:
    """Read an image for each row. Each is resized as it is read, which bounds the memory.

    The dtypes in `WHITE_LEVELS` imply a white level. For other dtypes it is 1, 255 or 65,535,
    whichever suits the pixels and `training`. Transparent pixels are white, as in an image viewer.

    Args:
        values: An array of images, or a sequence of arrays, paths or Pillow images.
        name: The name of `values` in error messages.
        training: The range of the training images, if `values` are new images.
        shape: The side length and the channel count of the result. By default they are
            `IMAGE_SIZE`, and 3 if any image has colour or else 1.

    Returns:
        A float32 array of shape `(row_count, size, size, channel_count)`, and its range.
    """
    size, channel_count = shape or (IMAGE_SIZE, 0)
    images = []
    for row, item in enumerate(_get_items(values, name), start=1):
        pixels = _read_pixels(item, f"Row {row:,} of {name} (counting from 1)")
        images.append((*_resize_image(pixels, size), pixels.dtype.name in WHITE_LEVELS))
    unscaled = [colours for colours, _, is_scaled in images if not is_scaled]
    white = _infer_white_level(unscaled, len(unscaled) < len(images), training, name)
    channel_count = channel_count or max((colours.shape[2] for colours, *_ in images), default=1)
    stack = np.empty((len(images), size, size, channel_count), np.float32)
    for row, (colours, transparency, is_scaled) in enumerate(images):
        image = colours / (1 if is_scaled else white) + transparency
        stack[row] = image if image.shape[2] <= channel_count else image @ LUMA_WEIGHTS
    return stack, PixelRange(white, float(stack.min(initial=0)), float(stack.max(initial=0)))


def _infer_white_level(
    unscaled: list[np.ndarray], has_scaled: bool, training: PixelRange | None, name: str
) -> float:
    """Return the white level of the `unscaled` images, or 0 if there are none.

    Images with negative values are not scaled, so their level is 1. `has_scaled` is true if other
    images of the same set had a dtype that implies a level.
    """
    peak = max((float(image.max()) for image in unscaled), default=0)
    if training is None:
        is_unit = peak < MAX_UNIT_RANGE_PEAK or any(image.min() < 0 for image in unscaled)
        level = 1.0 if is_unit else 255.0 if peak < MAX_BYTE_RANGE_PEAK else 65535.0
        return level * bool(unscaled)
    if not training.maximum:  # No training pixel was positive.
        return 1.0
    levels = [1.0] if training.minimum < 0 else [1.0, 255.0, 65535.0]
    if peak > training.white * training.maximum / 100:  # Too bright to be on a smaller scale.
        levels = [level for level in levels if level >= training.white]
    is_comparable = training.minimum >= 0 or not has_scaled
    for level in levels:  # Only the smallest level admits arbitrarily dark images.
        if is_comparable and (level > levels[0]) / 30 <= peak / level / training.maximum <= 4:
            return level * bool(unscaled)
    raise InputError(
        f"The pixels of {name} are not on the scale of the training images, which was "
        f"{training.minimum:.3g} to {training.maximum:.3g} with white at 1. Prepare them alike."
    )


def _get_items(values: Any, name: str) -> Iterable[Any]:
    """Return the item in each row of `values`. Reject a single image that is not in a sequence."""
    shape: tuple[int, ...] = getattr(values, "shape", (0,))
    if isinstance(values, pd.DataFrame) and shape[1] == 1:
        return values.iloc[:, 0]
    is_single_array = len(shape) in (0, 2) or (len(shape) == 3 and shape[2] <= 4 < shape[1])
    if is_single_array or isinstance(values, str | os.PathLike | Image.Image):
        raise InputError(
            f"{name} must hold an image for each row: a list of files, or an array of shape (rows, "
            "height, width) or (rows, height, width, channels). Pass one image as [image], and "
            f"reshape flattened ones. Got {type(values).__name__}{getattr(values, 'shape', '')}."
        )
    return np.asarray(values) if len(shape) > 1 else values


def _read_pixels(item: Any, location: str) -> np.ndarray:
    """Return `item` with shape `(height, width, channel_count)`, in its own dtype."""
    if item is None or (np.isscalar(item) and (pd.isna(item) or not str(item).strip())):
        raise InputError(f"{location} has no image. Give it one, or drop the row.")
    is_array = not isinstance(item, str | os.PathLike | Image.Image)
    pixels = np.asarray(item) if is_array else decode_image(item, location)
    if is_array and pixels.ndim == 3 and pixels.shape[0] <= 4 < pixels.shape[2]:
        pixels = np.moveaxis(pixels, 0, 2)
    channel_count = pixels.shape[2] if pixels.ndim == 3 else 1
    is_valid_shape = pixels.ndim in (2, 3) and channel_count <= 4 and pixels.size > 0
    if not is_valid_shape or pixels.dtype.kind not in "buif":
        raise InputError(
            f"{location} is not an image: it has shape {pixels.shape} and dtype {pixels.dtype}. "
            "Pass numbers of shape (height, width), or with up to four channels."
        )
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise InputError(f"{location} has missing or infinite pixels. Fill them, or drop the row.")
    if channel_count % 2 == 0 and is_array and not _is_alpha_channel(pixels[..., -1]):
        raise InputError(
            f"{location} has {channel_count} channels, and the last is not transparency. Pass grey "
            "or RGB images, and any further channels as another modality."
        )
    return np.atleast_3d(pixels)


def _is_alpha_channel(channel: np.ndarray) -> bool:
    """Return whether `channel` is constant, or most of its pixels are transparent or opaque."""
    return bool(np.ptp(channel * 1.0) == 0 or np.isin(channel, [0, 1, 255, 65535]).mean() > 0.5)


def _resize_image(pixels: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray | float]:
    """Return the colours and the transparency of `pixels`, resized to `size` by `size`.

    The colours are premultiplied by alpha, so that transparent pixels do not tint their neighbours.
    Equal colour channels are reduced to one.
    """
    white = WHITE_LEVELS.get(pixels.dtype.name, 1)
    channels = [channel.astype(np.float32) / white for channel in np.moveaxis(pixels, 2, 0)]
    transparency: np.ndarray | float = 0.0
    if len(channels) % 2 == 0:
        alpha = channels.pop()
        alpha /= 255 if alpha.max() > 1 else 1
        channels = [channel * alpha for channel in channels]
        transparency = _resize_channels([1 - alpha], size)
    is_grey = all(np.array_equal(channels[0], channel) for channel in channels[1:])
    return _resize_channels(channels[:1] if is_grey else channels, size), transparency


def _resize_channels(channels: list[np.ndarray], size: int) -> np.ndarray:
    images: Iterable[Any] = map(Image.fromarray, channels)
    return np.dstack([image.resize((size, size), Image.Resampling.BILINEAR) for image in images])
