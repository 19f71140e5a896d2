"""Blacks out a snapshot once more: its workers may not yet have heard of the API's masks."""

from collections.abc import Sequence

from oddframe.models.core.types import Polygon
from oddframe.models.video.jpeg import decode_image, encode_jpeg
from oddframe.models.video.zones import masked_cells


def masked_snapshot(jpeg: bytes, masks: Sequence[Polygon]) -> bytes | None:
    """None if the picture cannot be read, and so cannot be masked."""
    if (picture := decode_image(jpeg)) is None:
        return None
    picture[masked_cells(masks, *picture.shape[:2])] = 0
    return encode_jpeg(picture)
