"""Frames are what a player shows. The videos are written here, with each frame's number in it."""

import os
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from configs.errors import BadVideoError
from configs.settings import Frames
from storage.media.files import is_recording, is_video_file
from storage.media.header import WHOLE, Span
from storage.media.recordings import read_recording
from storage.media.video import decode


def counting(count):
    return [np.full((48, 64, 3), 8 + number * 11 % 231, np.uint8) for number in range(count)]


def encode(path, frames, codec="libx264", *, times=None, rate=30, audio_seconds=0, **options):
    """`layout`, `matrix` and `aspect` describe the stream. Other options are the encoder's."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=rate)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = options.pop("layout", "yuv420p")
        tick = Fraction(1, rate if times is None else 1000)
        stream.codec_context.time_base = tick
        if matrix := options.pop("matrix", None):
            a, b, c, d = (65536 * each for each in matrix)
            stream.set_display_matrix([a, b, 0, c, d, 0, 0, 0, 2**30])
        if aspect := options.pop("aspect", None):
            stream.codec_context.sample_aspect_ratio = aspect
        stream.codec_context.options = options
        if audio_seconds:
            audio = container.add_stream("pcm_s16le", rate=8000, layout="mono")
            for number in range(audio_seconds * 1000):
                sound = av.AudioFrame.from_ndarray(np.zeros((1, 8), np.int16), "s16", "mono")
                sound.sample_rate, sound.pts = 8000, 8 * number
                container.mux(audio.encode(sound))
        for number, image in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(image, "bgr24" if image.ndim == 3 else "gray16le")
            frame.pts = number if times is None else round(1000 * times[number])
            frame.time_base = tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    # Under root, SVT-AV1 leaves this thread at real-time priority, in which later tests would hang.
    os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    return path


def read(path, span=WHOLE, **options):
    losses = []
    seconds, frames = zip(*decode(str(path), Frames(**options), span, losses), strict=True)
    return np.array(seconds), np.stack(frames), losses


def assert_shows(frames, expected):
    np.testing.assert_allclose(frames.mean(axis=(1, 2, 3)), np.mean(expected, (1, 2, 3)), atol=5)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mkv", "libsvtav1", {"preset": "12"}),
        ("a.mp4", "libx264", {"layout": "yuv420p10le"}),
        ("a.ts", "libx264", {"flags": "+ildct+ilme"}),
        ("a.mpg", "mpeg2video", {"flags": "+ildct+ilme", "bf": "2", "qmax": "2"}),
        ("a.avi", "mpeg4", {"bf": "2", "qmax": "2"}),
        ("a.avi", "libx264", {}),
        ("a.h264", "libx264", {}),
        ("a.flv", "libx264", {}),
        ("a.wmv", "wmv2", {"qmax": "2"}),
        ("a.mkv", "libx264", {"audio_seconds": 8}),
        ("a.mkv", "libx264", {"audio_seconds": 8, "times": 6 + np.arange(60) / 30}),
        ("a.mp4", "libx264", {"times": 9 + np.arange(60) / 30}),
        ("a.mkv", "libx264", {"rate": 1000, "times": np.arange(60) / 30}),
        ("a.mp4", "libx264", {"rate": 90_000}),
    ],
)
def test_every_frame_is_read_on_time(tmp_path, name, codec, options):
    seconds, frames, losses = read(encode(tmp_path / name, counting(60), codec, **options))
    assert_shows(frames, counting(60))
    np.testing.assert_allclose(seconds, np.arange(60) / 30, atol=0.002)
    assert not losses


def test_hdr_is_tone_mapped_as_opencv_does_it(tmp_path):
    colors = {"colorspace": "bt2020nc", "color_primaries": "bt2020", "color_trc": "arib-std-b67"}
    path = encode(tmp_path / "a.mp4", counting(12)[-1:], layout="yuv420p10le", **colors)
    expected = cv2.VideoCapture(str(path)).read()[1]
    assert abs(expected.mean() - counting(12)[-1].mean()) > 5
    np.testing.assert_allclose(read(path)[1][0], expected, atol=1)


def test_a_variable_rate_is_thinned_only_where_it_is_fast(tmp_path):
    jittered = np.arange(90) / 30 + np.random.default_rng(0).uniform(0, 0.025, 90)
    times = np.concatenate([jittered, 3.1 + np.arange(120) / 120])
    seconds, *_ = read(encode(tmp_path / "a.mkv", counting(210), times=times))
    np.testing.assert_allclose(seconds[:90], jittered - jittered[0], atol=0.002)
    assert 30 <= len(seconds) - 90 <= 35


def test_recordings_that_were_joined_play_one_after_the_other(tmp_path):
    starts = (0, 500, 0)
    parts = (encode(tmp_path / "a.ts", counting(60), times=s + np.arange(60) / 30) for s in starts)
    (tmp_path / "all.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    seconds, *_ = read(tmp_path / "all.ts")
    np.testing.assert_allclose(seconds, np.arange(180) / 30, atol=0.005)


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((0, 1, -1, 0), lambda image: np.rot90(image, -1)),
        ((0, -1, 1, 0), np.rot90),
        ((-1, 0, 0, -1), lambda image: np.rot90(image, 2)),
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((0, 1, 1, 0), lambda image: image.swapaxes(0, 1)),
        ((0, -1, -1, 0), lambda image: np.rot90(image, 2).swapaxes(0, 1)),
    ],
)
def test_frames_are_turned_and_mirrored_with_square_pixels(tmp_path, matrix, shown):
    image = np.zeros((48, 32, 3), np.uint8)
    image[:16, :16] = 200
    path = encode(tmp_path / "a.mp4", [image], matrix=matrix, aspect=Fraction(2))
    expected = shown(image.repeat(2, axis=1))
    assert np.abs(read(path)[1][0].astype(int) - expected).mean() < 3


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi", "a.h264"])
@pytest.mark.parametrize("first", [0, 1, 45, 230])
def test_a_range_holds_just_its_frames(tmp_path, name, first):
    path = encode(tmp_path / name, counting(300), g="40", sc_threshold="0")
    seconds, frames, losses = read(path, Span(first / 30, (first + 20) / 30))
    assert_shows(frames, counting(300)[first : first + 20])
    assert (seconds[0], losses) == (0, [])


def test_a_range_needs_none_of_the_frames_long_before_it(tmp_path):
    path = encode(tmp_path / "a.mp4", counting(300), g="40", sc_threshold="0")
    break_packets(path, range(50, 150))
    _, frames, losses = read(path, Span(8, 9))
    assert (len(frames), losses) == (30, [])


def test_a_range_outside_the_video_is_named(tmp_path):
    path = encode(tmp_path / "a.mp4", counting(60))
    np.save(tmp_path / "a.npy", np.ones((60, 8, 8)))
    for count in (
        lambda *span: len(list(decode(str(path), Frames(), *span))),
        lambda *span: len(list(read_recording(str(tmp_path / "a.npy"), 30, 8, *span))),
    ):
        with pytest.raises(BadVideoError, match=r"lies outside the video, which is 2\.00 s long"):
            count(Span(5, 6))
        losses = []
        assert count(Span(1.5, 6), losses) == 15
        assert "runs past the end" in losses[0]


def break_packets(path, numbers):
    with av.open(str(path)) as container:
        places = [packet.pos for packet in container.demux()]
    data = bytearray(path.read_bytes())
    for number in numbers:
        data[places[number] : places[number] + 4] = b"\xff" * 4
    path.write_bytes(data)


def test_reading_goes_on_after_a_bad_packet_and_says_so(tmp_path):
    path = encode(tmp_path / "a.mp4", counting(60), g="1")
    break_packets(path, [20])
    seconds, _, losses = read(path)
    np.testing.assert_allclose(seconds, np.delete(np.arange(60), 20) / 30)
    assert losses == ["1 of 60 frames could not be decoded"]
    break_packets(path, range(21, 60))
    with pytest.raises(BadVideoError, match="only 20 of"):
        read(path)


def test_a_hole_that_the_demuxer_passes_over_is_noted(tmp_path):
    path = encode(tmp_path / "a.mkv", counting(150), g="10")
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 300] = bytes(300)
    path.write_bytes(data)
    seconds, _, losses = read(path)
    assert len(seconds) < 150
    assert losses


def test_16_bit_grey_video_is_a_sensors_depth(tmp_path):
    depth = np.random.default_rng(0).integers(500, 4000, (5, 48, 64), np.uint16)
    path = str(encode(tmp_path / "a.mkv", depth, "ffv1", layout="gray16le"))
    assert is_recording(path)
    np.testing.assert_array_equal(list(read_recording(path, 30, 240)), depth)
    with pytest.raises(BadVideoError, match="depth sensor's recording"):
        read(path)
    color = str(encode(tmp_path / "b.mkv", counting(3)))
    assert not is_recording(color)
    with pytest.raises(BadVideoError, match="must be 16-bit grey"):
        read_recording(color, 30, 240)


@pytest.mark.parametrize("name", ["a.gif", "a.WEBP"])
def test_an_animation_is_a_video(tmp_path, name):
    first, *rest = map(Image.fromarray, counting(10))
    first.save(
        tmp_path / name, save_all=True, append_images=rest, duration=100, lossless=True, loop=0
    )
    first.save(tmp_path / "still.webp")
    assert is_video_file(str(tmp_path / name))
    assert not is_video_file(str(tmp_path / "still.webp"))
    seconds, frames, _ = read(tmp_path / name)
    assert_shows(frames, counting(10))
    np.testing.assert_allclose(seconds, np.arange(10) / 10)
    first.save(tmp_path / name, save_all=True, append_images=rest, duration=500, loop=0)
    assert len(read(tmp_path / name, Span(2, 3))[0]) == 2


@pytest.mark.parametrize(
    ("name", "shape", "lost"),
    [
        ("bad_packet.mp4", (119, 120, 160), 1),
        ("long_audio.mkv", (60, 120, 160), 0),
        ("no_rate.webm", (90, 120, 160), 0),
        ("wide_pixels.mp4", (30, 180, 320), 0),
        ("animation.gif", (10, 120, 160), 0),
        ("frames_and_flow", (8,), 0),
    ],
)
def test_the_awkward_files(real_data, name, shape, lost):
    _, frames, losses = read(real_data / "awkward" / name)
    assert (frames.shape[: len(shape)], len(losses)) == (shape, lost)


def test_the_awkward_mirror_and_depth(real_data):
    folder = real_data / "awkward"
    expected = cv2.imread(str(folder / "mirrored.first_frame.png")).astype(int)
    assert np.abs(read(folder / "mirrored.mp4")[1][0] - expected).mean() < 3
    depth = np.stack(list(read_recording(str(folder / "depth16.mkv"), 30, 240)))
    assert (depth.min(), depth.max()) == (2260, 4000)
