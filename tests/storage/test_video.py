import struct

import cv2
import numpy as np
import pytest

from configs.errors import BadVideoError
from configs.settings import Frames
from storage.media.video import decode
from tests.support import CODECS, moving_shape, write_video


def read(path, **options):
    seconds, frames = zip(*decode(str(path), Frames(**options)), strict=True)
    return np.array(seconds), np.stack(frames)


@pytest.mark.parametrize("suffix", CODECS)
def test_every_container_decodes_and_is_refused_when_cut_short(tmp_path, suffix):
    path = write_video(tmp_path / f"é 100%d{suffix.upper()}", moving_shape(0, count=40))
    seconds, frames = read(path)
    assert frames.shape == (40, 48, 64, 3)
    np.testing.assert_allclose(seconds, np.arange(40) / 30, atol=2e-3)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 8 // 10])
    with pytest.raises(BadVideoError, match="cut short"):
        read(path)


@pytest.mark.parametrize(("fps", "kept"), [(60, 30), (50, 30), (120, 30), (30, 30), (12, 12)])
@pytest.mark.parametrize("suffix", [".avi", ".mkv"])
def test_the_rate_is_capped_and_never_raised(tmp_path, fps, kept, suffix):
    seconds, _ = read(write_video(tmp_path / f"a{suffix}", moving_shape(0, count=fps), fps))
    assert len(seconds) == kept
    assert np.abs(seconds - np.arange(kept) / kept).max() < 1 / fps


@pytest.mark.parametrize(
    ("shape", "stored"),
    [((2160, 3840), (240, 427)), ((640, 360), (427, 240)), ((48, 64), (48, 64))],
)
def test_the_size_is_capped_and_never_raised(tmp_path, shape, stored):
    path = write_video(tmp_path / "a.mp4", [np.full(shape, 99, np.uint8)])
    assert read(path)[1].shape == (1, *stored, 3)


def test_a_folder_of_frames_plays_in_natural_order(tmp_path):
    for number in (10, 9, 100):
        cv2.imwrite(str(tmp_path / f"frame{number}.PNG"), np.full((30, 40), number, np.uint8))
    (tmp_path / "._frame1.png").write_bytes(b"junk")
    assert read(tmp_path)[1][:, 0, 0, 0].tolist() == [9, 10, 100]


@pytest.mark.parametrize(("content", "reason"), [(b"", "empty"), (b"<html>" * 99, "not a video")])
def test_what_is_no_video_says_so(tmp_path, content, reason):
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(BadVideoError, match=reason):
        read(tmp_path / "a.mp4")


@pytest.mark.parametrize(
    ("shape", "count", "fps", "reason"),
    [((16, 16), 1500, 0.1, "4 hours"), ((1200, 8200), 1, 30, "8192"), ((16, 320), 1, 30, "8:1")],
)
def test_a_video_past_a_limit_is_refused_before_its_first_frame(
    tmp_path, shape, count, fps, reason
):
    path = write_video(tmp_path / "a.avi", [np.zeros((*shape, 3), np.uint8)] * count, fps)
    with pytest.raises(BadVideoError, match=f"past the limit of {reason}"):
        next(decode(str(path), Frames()))


def test_frames_that_an_edit_list_hides_are_not_missing(tmp_path):
    path = write_video(tmp_path / "a.mp4", moving_shape(0, count=90))
    data = bytearray(path.read_bytes())
    for box, offset in ((b"mvhd", 20), (b"elst", 12)):  # play one second of the three
        struct.pack_into(">I", data, data.rindex(box) + offset, 1000)
    path.write_bytes(data)
    assert len(read(path)[0]) == 30


@pytest.mark.parametrize("tenths", range(3, 8))
def test_even_a_few_frames_are_refused_when_cut_short(tmp_path, tenths):
    path = write_video(tmp_path / "a.avi", moving_shape(0, count=10))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * tenths // 10])
    with pytest.raises(BadVideoError):
        read(path)


def test_a_file_whose_second_part_is_zeros_is_cut_short(tmp_path):
    path = write_video(tmp_path / "a.avi", moving_shape(0, count=90))
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 3].ljust(len(data), b"\0"))
    with pytest.raises(BadVideoError, match=r"only \d+ of 90 frames"):
        read(path)


def test_a_rotated_phone_clip_comes_out_upright(real_data):
    path = real_data / "videos/video_90.mov"  # its matrix asks for a quarter turn clockwise
    capture = cv2.VideoCapture(str(path))
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0)
    np.testing.assert_array_equal(read(path, size=320)[1][0], np.rot90(capture.read()[1], -1))


def test_real_clips_decode_whatever_their_headers_claim(real_data):
    assert len(read(real_data / "videos/flipping_a_pancake.mkv")[0]) == 310
    assert len(read(real_data / "videos/big_buck_bunny_432_433.webm")[0]) == 24
    counts = [len(read(path)[0]) for path in (real_data / "hmdb51").rglob("*.avi")]
    assert sorted(counts) == [48, 72, 74, 81, 83, 89, 140, 172, 242]
