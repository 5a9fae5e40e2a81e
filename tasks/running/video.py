"""A dataset's clip, together with the digest of its content."""

from pathlib import Path
from typing import NamedTuple, Self

from configs.errors import BadVideoError
from storage.cache.keys import content_digests
from storage.datasets.dataset import Clip
from storage.media.files import content_files, stem, why_no_video

_MAX_NAME_BYTES = 200


class Video(NamedTuple):
    name: str
    path: str
    label: str
    group: str
    digest: str
    file: str  # The name of its artifacts, or "" if the clip is missing.
    joints: str

    @classmethod
    def of(cls, clip: Clip, digest: str) -> Self:
        name, label, group = (
            text.encode(errors="replace").decode() for text in (clip.name, clip.label, clip.group)
        )
        short = stem(name).lstrip(".").encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
        file = f"{short}.{digest}.h5" if digest else ""
        return cls(name, clip.path, label, group, digest, file, clip.joints)

    @classmethod
    def at(cls, path: str | Path) -> Self:
        """Return a video that is in no dataset."""
        if not (files := content_files(str(path))):
            raise BadVideoError(f"{path}: {why_no_video(str(path))}")
        return cls.of(Clip(Path(path).name, str(path)), content_digests([files])[0])
