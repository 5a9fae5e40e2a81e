"""Read a video file with PyAV, as a player would show it."""

import errno
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.format import Flags
from av.stream import Disposition

from configs.errors import BadVideoError
from storage.media.header import MAX_HOURS, SLACK_SECONDS, Header, Span, check_length, within_limits
from storage.media.pixels import shown_pixels

_PACKETS_TIMED = 60  # The rate is measured on this many.
_DEFAULT_FPS, _MAX_FPS = 30, 1000
_MAX_GAP_SECONDS = 10  # In a broadcast stream, a longer step is the start of another recording.
_MIN_SEEK_SECONDS = 1
_SEEK_LEADS_SECONDS = (0, 3, 30, math.inf)  # A seek may land late, and is then tried from earlier.
# These declare their length exactly, so a tenth may be missing. Of the others, half may.
_EXACT_FORMATS = ("avi", "matroska", "mov")
_MACHINE_ERRORS = (errno.EIO, errno.ENOMEM, errno.EACCES, errno.EMFILE, errno.ESTALE)


@contextmanager
def open_video(path: str) -> Iterator[VideoFile]:
    if not os.path.getsize(path):
        raise BadVideoError("the file is empty")
    try:
        # A playlist under a video's name must not send us to the network.
        container = av.open(os.path.abspath(path), container_options={"protocol_whitelist": "file"})
    except av.FFmpegError as error:
        _raise_if_machine_failed(error, path)
        raise BadVideoError("not a video, or cut short before its index") from None
    with container:
        yield VideoFile(container)


def _raise_if_machine_failed(error: av.FFmpegError, path: str) -> None:
    """A failing disk must not get a good video skipped. A parser, too, can report such errors."""
    if error.errno in _MACHINE_ERRORS:
        with open(path, "rb") as file:
            while file.read(2**24):
                pass
        np.empty(2**29, np.uint8)


def _main_stream(container: InputContainer) -> av.VideoStream:
    """Return the largest stream that is not a cover picture."""
    streams = [
        stream
        for stream in container.streams.video
        if stream.codec_context and Disposition.attached_pic not in stream.disposition
    ]
    if not streams:
        raise BadVideoError("not a video: it holds no picture that can be decoded")
    return max(streams, key=lambda stream: (stream.frames != 1, stream.codec_context.height))


def _stamp(packet: av.Packet[Any]) -> int | None:
    return packet.dts if packet.pts is None else packet.pts


def _gap_seconds(times: list[float], fps: float) -> float:
    """Return the length of the holes in a steady video. A demuxer passes over damage in silence."""
    steps = np.diff(times)
    is_steady = len(steps) > 10 and np.mean(np.abs(steps * fps - 1) < 0.5) > 0.9
    return float(steps[steps > max(4 / fps, 0.2)].sum()) if is_steady else 0


class VideoFile:
    """A file's main video stream, which can be read once."""

    def __init__(self, container: InputContainer) -> None:
        self._container, self._stream = container, _main_stream(container)
        # An AVI says when a frame is decoded, and not when it is shown.
        self._is_avi = container.format.name == "avi"
        self._may_jump = bool(container.format.flags & Flags.ts_discont.value)
        self._read_seconds = 0.0  # Where the latest packet so far ends.
        # The timestamp, in seconds, at which a player's clock starts.
        self._origin = (container.start_time or 0) / av.time_base
        self.delay = 0.0  # How long an AVI's decoder holds back the first frame, in seconds.
        self._lost = self._patched = 0
        packets = self._demux()
        first = list(islice(packets, _PACKETS_TIMED))
        self._packets: Iterator[av.Packet[av.VideoStream]] = chain(first, packets)
        measured = self._measure_rate(first)
        self._has_clock = 0 < measured <= _MAX_FPS  # Whether its timestamps are of any use.
        declared = float(self._stream.average_rate or 0)
        if container.format.flags & Flags.no_timestamps.value:  # Only a bare stream's codec knows.
            self._has_clock, declared = False, float(self._stream.guessed_rate or 0)
        self.fps = declared if 0 < declared <= _MAX_FPS else _DEFAULT_FPS
        if self._has_clock and not math.isclose(measured, declared, rel_tol=0.1):
            self.fps = measured

    @property
    def is_depth(self) -> bool:
        layout = self._stream.codec_context.format
        return layout is not None and layout.name.startswith("gray16")

    def header(self, span: Span) -> Header:
        """Return the header of `span`. Raise BadVideoError if it is past a limit."""
        stream, seconds = self._stream, self._declared_seconds() - self._origin
        frames = max(round(seconds * self.fps), 0)
        if not stream.duration and len(self._container.streams) > 1:
            frames = min(frames, math.floor(MAX_HOURS * 3600 * self.fps))  # It may be the audio's.
        width = self._shown_width(stream.codec_context.width)
        return within_limits(
            Header(frames, self.fps, stream.codec_context.height, width).within(span)
        )

    def frames(self, span: Span, losses: list[str]) -> Iterator[tuple[float, av.VideoFrame]]:
        """Yield the frames of `span`, timed from its first. Add to `losses` what is missing."""
        self.header(span)
        self._stream.codec_context.thread_type = "AUTO"
        times: list[float] = []
        end = 0.0
        for seconds, frame in self._from(span.start):
            if seconds >= span.end - SLACK_SECONDS:
                end = math.inf
                break
            end = seconds + max(frame.duration * float(self._stream.time_base), 1 / self.fps)
            if seconds >= span.start - SLACK_SECONDS:
                times.append(seconds)
                check_length(seconds - times[0])
                yield seconds - times[0], frame
        count = len(times)
        if not end:
            raise BadVideoError("no frame can be decoded")
        if end < math.inf:
            self._check_whole(count, span, losses)
        span.check(count, end, losses)
        if self._lost > count:
            raise BadVideoError(f"only {count} of {count + self._lost} frames can be decoded")
        if self._lost:
            losses.append(f"{self._lost} of {count + self._lost} frames could not be decoded")
        elif gap := _gap_seconds(times, self.fps):
            losses.append(f"it has no frames for {gap:.1f} s of its length")
        if self._patched:
            losses.append(f"{self._patched} of {count} frames had errors, which were patched over")

    def pixels(self, frame: av.VideoFrame, layout: str) -> np.ndarray:
        return shown_pixels(frame, self._shown_width(frame.width), layout)

    def _shown_width(self, width: int) -> int:
        """A pixel that is all but square, or absurdly far from it, is taken for square."""
        aspect = float(self._stream.sample_aspect_ratio or 1)
        return round(width * aspect) if 1.02 < max(aspect, 1 / aspect) <= 4 else width

    def _measure_rate(self, packets: list[av.Packet[av.VideoStream]]) -> float:
        """Return the rate that the packets' timestamps show, or 0 if they show none."""
        stamps = sorted(stamp for packet in packets if (stamp := _stamp(packet)) is not None)
        stamps = stamps[: _PACKETS_TIMED - 8]  # Frames between the last few may be yet to come.
        seconds = float(np.ptp(stamps or [0])) * float(self._stream.time_base)
        return (len(stamps) - 1) / seconds if seconds else 0

    def _declared_seconds(self) -> float:
        """Return when the video says that it ends. Some containers say it only of all streams."""
        stream, container = self._stream, self._container
        if container.duration_estimation_method == "bitrate":
            return 0
        # FFmpeg scales down the duration of an AVI that is cut short, but not its frame count.
        ticks = stream.frames if self._is_avi else stream.duration
        if ticks:
            return (ticks + (stream.start_time or 0)) * float(stream.time_base)
        return (container.duration or 0) / av.time_base

    def _demux(self) -> Iterator[av.Packet[av.VideoStream]]:
        streams = [self._stream] if self._stream.duration else list(self._container.streams)
        try:
            for packet in self._container.demux(*streams):
                if (stamp := _stamp(packet)) is not None:
                    end = (stamp + (packet.duration or 0)) * float(packet.time_base)
                    self._read_seconds = max(self._read_seconds, end)
                if packet.size and packet.stream_index == self._stream.index:
                    yield packet  # type: ignore[misc]
        except av.FFmpegError as error:
            _raise_if_machine_failed(error, self._container.name)
            self._lost += 1

    def _decode(self) -> Iterator[av.VideoFrame]:
        for packet in chain(self._packets, [None]):  # The last drains the decoder.
            try:
                frames = self._stream.decode(packet)
            except av.FFmpegError as error:
                if error.errno == errno.ENOMEM:
                    raise MemoryError(str(error)) from None
                self._lost += 1
                continue
            for frame in frames:
                self._patched += frame.is_corrupt
                yield frame

    def _timed(self) -> Iterator[tuple[float, av.VideoFrame]]:
        """Yield each frame with its time on a player's clock, which only goes forward."""
        offset, tick = -self._origin, float(self._stream.time_base)
        previous: float | None = None
        for frame in self._decode():
            seconds = 0.0 if previous is None else previous + 1 / self.fps
            stamp = frame.dts if self._is_avi else frame.best_effort_timestamp
            if self._has_clock and stamp is not None:
                shown = stamp * tick + offset
                max_gap = _MAX_GAP_SECONDS if self._may_jump else math.inf
                if previous is None:
                    seconds = max(shown, 0)
                elif not previous - 1 <= shown <= previous + max_gap:  # The clock was reset.
                    offset += seconds - shown
                elif shown > previous:
                    seconds = shown
            yield (previous := seconds), frame

    def _from(self, start: float) -> Iterator[tuple[float, av.VideoFrame]]:
        """Return the frames from a keyframe at or before `start`."""
        frames = self._timed()
        first = list(islice(frames, 1))
        self.delay = delay = first[0][0] if first and self._is_avi else 0
        start += delay
        can_seek = self._has_clock and not self._container.format.name.startswith(("gif", "webp"))
        for lead in _SEEK_LEADS_SECONDS if can_seek and start > _MIN_SEEK_SECONDS else ():
            target = (max(start - lead, 0) + self._origin) / float(self._stream.time_base)
            try:
                self._container.seek(int(target), stream=self._stream)
            except av.FFmpegError:
                continue
            self._packets = self._demux()
            frames = self._timed()
            first = list(islice(frames, 1))
            self._lost = self._patched = 0  # Frames before the first keyframe are no loss.
            if lead >= start or (first and first[0][0] <= start + SLACK_SECONDS):
                break
        return ((seconds - delay, frame) for seconds, frame in chain(first, frames))

    def _check_whole(self, count: int, span: Span, losses: list[str]) -> None:
        """Having read to the file's end, see whether it is where the container says."""
        declared = min(self._declared_seconds(), span.end + self._origin)
        missing = declared - self._read_seconds
        is_measurable = not self._may_jump and (self._has_clock or count == 1)
        if not is_measurable or missing < 2.5 / self.fps:
            return
        share = 0.1 if self._container.format.name.startswith(_EXACT_FORMATS) else 0.5
        expected = count + round(missing * self.fps)
        problem = f"cut short: only {count} of {expected} frames can be decoded"
        if count < (1 - share) * expected:
            raise BadVideoError(problem)
        losses.append(problem)
