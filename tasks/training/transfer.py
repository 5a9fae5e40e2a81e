"""Start fine-tuning from the networks of a run on another dataset."""

import json
from dataclasses import dataclass
from pathlib import Path

from configs.errors import DamagedArtifactError, Depth2ActionError, join_first
from configs.loading import validate
from configs.settings import Stream
from models.backbones import BACKBONES
from models.rows import Arrays
from storage.cache.artifacts import read_arrays, read_attributes
from storage.weights import local_weights
from tasks.running.job import Job

_MATCHED_FIELDS = {"source", "network", "tuned"}


@dataclass(frozen=True)
class StartWeights:
    path: Path
    group: str
    identity: str

    def read(self) -> Arrays:
        """Return all the weights except those of the classification layer."""
        try:
            weights = read_arrays(self.path, group=self.group)
        except DamagedArtifactError:  # Repair would delete the file, and we can't make it again.
            raise Depth2ActionError(f"tuning.start_from: {self.path} is damaged") from None
        return {name: array for name, array in weights.items() if not name.startswith("last.")}


def find_start(given: str, stream: Stream, job: Job) -> StartWeights:
    """Find the first split's network for this stream in a model.h5 or its folder.

    The source and network must match. Among several, the same normalisation is preferred.
    """
    path = Path(given).expanduser()
    path = path / "model.h5" if path.is_dir() else path
    try:
        attributes = read_attributes(path)
        split = f"split{json.loads(attributes['splits'])[0]}"
        streams = validate(json.loads(attributes["settings"])).streams
    except DamagedArtifactError, KeyError:
        raise Depth2ActionError(f"tuning.start_from: {path} is not a run's model.h5") from None
    wanted = stream.model_dump(include=_MATCHED_FIELDS)
    matching = [
        n for n, each in streams.items() if each.model_dump(include=_MATCHED_FIELDS) == wanted
    ]
    if not matching:
        raise Depth2ActionError(
            f"tuning.start_from: {path} has no fine-tuned {stream.network} on {stream.source}"
        )
    trained = set(read_arrays(path, "trained", group=split)["trained"].tolist())
    tested = (video for split_videos in job.protocol.splits.values() for video in split_videos.test)
    if seen := sorted({video.name for video in tested if video.digest in trained}):
        raise Depth2ActionError(
            f"tuning.start_from: the networks in {path} were trained on test videos of this run: "
            f"{join_first(seen)}. Start from another dataset."
        )
    name = max(matching, key=lambda name: streams[name].stdn == stream.stdn)
    recipe = json.loads(attributes["recipes"])[name]["features"]
    if recipe["version"] != BACKBONES[stream.network].version:
        raise Depth2ActionError(
            f"tuning.start_from: this release feeds {stream.network} differently from the one that "
            f"made {path}. Train that run again."
        )
    return StartWeights(
        path, f"{split}/{name}/network", local_weights(path, job.root / "index").identity
    )
