"""Turn a decoded frame into the picture that a player shows."""

import threading
from functools import lru_cache

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter

_HDR = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
_WIDE_GAMUT = range(ColorPrimaries.FILM, ColorPrimaries.SMPTE432 + 1)


def shown_pixels(frame: av.VideoFrame, width: int, layout: str) -> np.ndarray:
    """Return a frame stretched to `width`, in ordinary colours, and turned and mirrored upright.

    `layout` is "bgr24", or "gray16le" for depth.
    """
    is_color = layout == "bgr24"
    is_hdr = is_color and frame.color_trc in _HDR
    is_wide = is_color and frame.color_primaries in _WIDE_GAMUT
    converted = _reformatter(threading.get_ident(), is_hdr, is_wide).reformat(
        frame,
        width,
        format=layout,
        interpolation="BICUBIC" if is_color else "POINT",  # A blend of two distances is neither.
        dst_color_trc=ColorTrc.BT709 if is_hdr else None,
        dst_color_primaries=ColorPrimaries.BT709 if is_wide else None,
        threads=1,
    )
    image: np.ndarray = converted.to_ndarray()
    if matrix := frame.side_data.get("DISPLAYMATRIX"):
        # A pixel at (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(memoryview(matrix), np.int32)[:5].tolist()
        across, down = a, d
        if abs(b) > abs(a):
            image, across, down = image.swapaxes(0, 1), c, b
        image = image[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
    return np.ascontiguousarray(image)


@lru_cache(maxsize=64)
def _reformatter(*_thread_and_colors: object) -> VideoReformatter:
    """Keep a converter from video to video, as one for HDR takes seconds to set up."""
    return VideoReformatter()
