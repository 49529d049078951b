"""Crops and scales images to another grid."""

import cv2

from kinema4d_ros.geometry.transforms import Array


def centre_crop(shape: tuple[int, ...], rows: int, columns: int) -> tuple[slice, slice]:
    """Return the largest central crop of an image that has the proportions of `rows` by `columns`."""
    scale = min(shape[0] / rows, shape[1] / columns)
    height, width = round(rows * scale), round(columns * scale)
    top, left = (shape[0] - height) // 2, (shape[1] - width) // 2
    return slice(top, top + height), slice(left, left + width)


def crop_and_resize(image: Array, rows: int, columns: int, smooth: bool) -> Array:
    """Resize the image's `centre_crop`. Only colours may be `smooth`: points and labels do not mix."""
    part = image[centre_crop(image.shape, rows, columns)]
    blend = cv2.INTER_AREA if len(part) > rows else cv2.INTER_LINEAR
    return cv2.resize(part, (columns, rows), interpolation=blend if smooth else cv2.INTER_NEAREST_EXACT)
