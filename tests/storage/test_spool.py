import numpy as np
import pytest

from models.maps.jpeg import JpegFrames, encode_frames
from storage.cache.spool import Spool


@pytest.mark.parametrize("max_bytes", [0, 100])
@pytest.mark.parametrize("index", [0, -1, np.s_[:], np.s_[2:5], np.s_[1::3], np.s_[-2:]])
def test_rows_are_indexed_like_an_array(index, max_bytes):
    frames = np.ones((7, 8, 8, 3), np.uint8) * np.arange(0, 210, 30, np.uint8)[:, None, None, None]
    spool = Spool({}, max_bytes)
    for chunk in ({"raw": frames[:3]}, {"raw": frames[3:]}, *encode_frames(enumerate(frames), 100)):
        spool.extend(chunk)
    np.testing.assert_array_equal(spool["raw"][index], frames[index], strict=True)
    np.testing.assert_array_equal(JpegFrames(spool)[index], frames[index], strict=True)
    spool.close()
