"""Locate pretrained weights, and give each an identity for the cache keys."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from configs.errors import Depth2ActionError
from storage.cache.atomic import read_json, write_json
from storage.cache.keys import content_digests, derive_key

_CONFIGS = ("config.json", "preprocessor_config.json", "model.safetensors.index.json")


@dataclass(frozen=True)
class HubWeights:
    """One commit of a Hugging Face repository. `advice` ends the message if a download fails."""

    repository: str
    commit: str
    advice: str = ""

    @classmethod
    def named(cls, identity: str) -> Self:
        return cls(*identity.split("@"))

    @property
    def identity(self) -> str:
        return f"{self.repository}@{self.commit}"

    def fetch(self) -> Path:
        """Return the folder of its files. They are downloaded only if they are not in the cache."""
        from huggingface_hub import try_to_load_from_cache

        cached = try_to_load_from_cache(self.repository, "model.safetensors", revision=self.commit)
        if isinstance(cached, str) and Path(cached).with_name("config.json").exists():
            return Path(cached).parent
        # The weights come last, so that finding them means that the rest is there.
        _download(self.repository, self.commit, _CONFIGS, self.advice)
        return _download(self.repository, self.commit, ("model*.safetensors",), self.advice)


@dataclass(frozen=True)
class LocalWeights:
    """A safetensors file, or a folder that `save_pretrained` wrote."""

    path: Path
    identity: str

    def fetch(self) -> Path:
        return self.path


type Weights = HubWeights | LocalWeights


def checkpoint_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    tensors = sorted(path.glob("model*.safetensors"))
    if not tensors or not (path / "config.json").is_file():
        raise Depth2ActionError(
            f"{path} must hold config.json and model.safetensors, as save_pretrained writes them. "
            "Pickled weights (.bin, .pth) are never loaded."
        )
    return [path / name for name in _CONFIGS if (path / name).is_file()] + tensors


def local_weights(path: Path, index_folder: Path) -> LocalWeights:
    path = path.absolute()
    index = index_folder / f"{derive_key(str(path))}.json"
    (digest,) = content_digests([[str(file) for file in checkpoint_files(path)]], index)
    return LocalWeights(path, digest)


def pinned_weights(name: str, pin_folder: Path, advice: str) -> HubWeights:
    """Resolve `owner/model` or `owner/model@revision` to the commit that it named on first use.

    The pin is shared by all hosts, so they agree offline, and a new upload changes no result.
    """
    repository, _, revision = name.partition("@")
    if re.fullmatch(r"[0-9a-f]{40}", revision):
        return HubWeights(repository, revision, advice)
    pin = pin_folder / f"{name.replace('/', '--')}.json"
    if not read_json(pin):
        snapshot = _download(repository, revision or "main", ("config.json",), advice)
        write_json(pin, {"commit": snapshot.name})
    return HubWeights(repository, read_json(pin)["commit"], advice)


def _download(repository: str, revision: str, patterns: tuple[str, ...], advice: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        folder = Path(
            snapshot_download(repository, revision=revision, allow_patterns=list(patterns))
        )
        if not any(folder.glob(patterns[0])):
            raise FileNotFoundError(f"found no {patterns[0]}")
    except Exception as error:  # The hub's client raises many unrelated types.
        cause = (str(error).strip() or repr(error)).splitlines()[0]
        raise Depth2ActionError(
            f"Could not download {repository} from huggingface.co: {cause}\n"
            f"For a machine with no internet, run `depth2action download` on one that shares its "
            f"Hugging Face cache. {advice}".strip()
        ) from error
    return folder
