"""Start fine-tuning from the networks of a run on another dataset."""

import json
from dataclasses import dataclass
from pathlib import Path

from configs.errors import DamagedArtifactError, Depth2ActionError
from configs.settings import Stream
from storage.artifacts import read_arrays, read_attributes
from storage.weights import local_weights
from tasks.job import Job
from tasks.stream_step import Arrays

_ALIKE = ("source", "network")


@dataclass(frozen=True)
class Start:
    path: Path
    group: str
    identity: str

    def read(self) -> Arrays:
        """All but the class layer."""
        try:
            weights = read_arrays(self.path, group=self.group)
        except DamagedArtifactError:  # which would have it deleted, as if we could make it again
            raise Depth2ActionError(f"tuning.start_from: {self.path} is damaged") from None
        return {name: array for name, array in weights.items() if not name.startswith("last.")}


def find_start(given: str, stream: Stream, job: Job) -> Start:
    """In a model.h5 or its folder, the first split's network for the same source and network."""
    path = Path(given).expanduser()
    path = path / "model.h5" if path.is_dir() else path
    try:
        attributes = read_attributes(path)
        splits = [f"split{number}" for number in json.loads(attributes["splits"])]
        tested = {
            d for s in splits for d in read_arrays(path, "tested", group=s)["tested"].tolist()
        }
    except (DamagedArtifactError, KeyError):
        raise Depth2ActionError(f"tuning.start_from: {path} is not a run's model.h5") from None
    if 2 * len(tested & {video.digest for video in job.listed}) > len(tested):
        raise Depth2ActionError(
            f"tuning.start_from: {path} is from a run on these same videos, so its networks may "
            "have trained on this run's test videos. Start from another dataset."
        )
    for name, theirs in json.loads(attributes["settings"]).get("streams", {}).items():
        if theirs.get("tuned") and all(theirs[key] == getattr(stream, key) for key in _ALIKE):
            identity = local_weights(path, job.root / "index").identity
            return Start(path, f"{splits[0]}/{name}/network", identity)
    raise Depth2ActionError(
        f"tuning.start_from: {path} has no fine-tuned {stream.network} on {stream.source}"
    )
