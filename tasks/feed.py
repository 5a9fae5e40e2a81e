"""What a stream's network is given: which rows of a video, joined into which images or clips."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from configs.errors import Depth2ActionError
from configs.settings import TRAJECTORIES, Settings, Stream
from models.maps.shading import evenly_spaced, evenly_spaced_runs
from tasks.networks import NETWORKS, NetworkEntry, find_network
from tasks.sources import SOURCES, Source

type Read = Callable[[Sequence[int]], Iterable[np.ndarray]]
type Sample = tuple[list[int], np.ndarray]  # the row that each input stands for, and the inputs

_MOST_PROJECTED = 120  # frames
_MOST_ROWS = 3072  # in memory at once


@dataclass(frozen=True)
class Feed:
    source: Source
    network: NetworkEntry
    settings: Settings
    most: int  # inputs of a video

    @classmethod
    def of(cls, stream: Stream, settings: Settings) -> Self:
        network, options = find_network(stream.network), settings.features
        most = stream.frames or (options.clips if network.clip else options.frames)
        return cls(SOURCES[stream.source], network, settings, most)

    @property
    def length(self) -> int:
        """The rows in one input."""
        return self.network.clip or self.source.stacked

    @property
    def gap(self) -> int:
        return self.settings.motion.length if self.source.is_spaced else 1

    @property
    def shaping(self) -> dict[str, object]:
        """The settings that decide what an input looks like."""
        return {"gap": self.gap} if self.source.is_spaced else {}

    @property
    def options(self) -> dict[str, object]:
        """And those that decide how many a video has."""
        name = "clips" if self.network.clip else "frames"
        count = {} if self.source.project else {name: self.most}
        return count | self.shaping

    def sample(self, rows: range, read: Read, most: int | None = None) -> Sample:
        """Evenly spaced inputs. Clips overlap by half at most."""
        if self.source.project:
            pictures = self.source.project(np.stack([*read(evenly_spaced(rows, _MOST_PROJECTED))]))
            return [rows[len(rows) // 2]] * len(pictures), pictures
        most = min(most or self.most, _MOST_ROWS // self.length)
        if clip := self.network.clip:
            most = min(most, max(2 * len(rows) // clip - 1, 1))
        runs = evenly_spaced_runs(rows, most, self.length, self.gap)
        return [run[len(run) // 2] for run in runs], self._inputs(runs, read)

    def draw(
        self, count: int, read: Read, range_of: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """One input from anywhere among `count` rows."""
        span = min((self.length - 1) * self.gap + 1, count)
        first = int(rng.integers(count - span + 1))
        runs = evenly_spaced_runs(range(first, first + span), 1, self.length, self.gap)
        return np.asarray(self._inputs(runs, read, range_of)[0])

    def _inputs(
        self, runs: list[list[int]], read: Read, range_of: np.ndarray | None = None
    ) -> np.ndarray:
        """(inputs, channels, [time,] height, width)."""
        maps = np.stack(list(read([row for run in runs for row in run])))
        shaded = self.source.shade(maps, range_of=range_of)
        rows = shaded.reshape(len(runs), self.length, -1, *shaded.shape[-2:])
        return (
            rows.swapaxes(1, 2)
            if self.network.clip
            else rows.reshape(len(runs), -1, *rows.shape[3:])
        )


def check_stream(name: str, stream: Stream) -> None:
    """Refuse a source, network and `tuned` that do not go together."""
    source = SOURCES[stream.source]
    if stream.network == TRAJECTORIES:
        fits, is_tunable = ["depth", "rgb"], False
    else:
        network = find_network(stream.network)
        is_tunable = bool(network.gigaflops) and not source.project
        fits = [
            key
            for key, each in SOURCES.items()
            if not (network.clip and (each.stacked > 1 or each.project))
            and (network.gigaflops or each.stacked <= 3)
        ]
    if stream.source not in fits:
        raise Depth2ActionError(
            f"streams.{name}: {stream.network} can't take {stream.source}, only: {', '.join(fits)}"
        )
    if stream.stdn and not stream.sees_depth:
        raise Depth2ActionError(
            f"streams.{name}.stdn is for depth, and the source is {stream.source}"
        )
    if stream.tuned and not is_tunable:
        tunable = ", ".join(key for key, entry in NETWORKS.items() if entry.gigaflops)
        raise Depth2ActionError(
            f"streams.{name}: {stream.network} on {stream.source} can't be fine-tuned. "
            f"These networks can, on any source but the views: {tunable}"
        )
