"""A dataset's clip, together with the digest of its content."""

from pathlib import Path
from typing import NamedTuple, Self

from configs.errors import BadVideoError
from storage.cache.keys import content_digests, derive_key
from storage.datasets.dataset import Clip
from storage.media.files import content_files, stem, why_no_video
from storage.media.header import WHOLE, Span

_MAX_NAME_BYTES = 200


class Video(NamedTuple):
    name: str
    path: str
    label: str
    group: str
    digest: str  # It covers the file's bytes and the range.
    file: str  # The name of its artifacts, or "" if the clip is missing.
    joints: str
    span: Span = WHOLE
    content: str = ""  # The digest of the whole file.

    @property
    def recording(self) -> str:
        """The name of the file that it is, or is a range of."""
        return self.name.removesuffix(self.span.suffix)

    @classmethod
    def of(cls, clip: Clip, content: str, assumed_fps: float | None = None) -> Self:
        """`assumed_fps` is the rate that places a range, unless the steps' keys cover it."""
        digest = content
        if content and clip.span != WHOLE:
            digest = derive_key(content, clip.span.suffix, assumed_fps)
        name, label, group = (
            text.encode(errors="replace").decode() for text in (clip.name, clip.label, clip.group)
        )
        plain = stem(name.removesuffix(clip.span.suffix)).lstrip(".") + clip.span.suffix
        short = plain.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
        file = f"{short}.{digest}.h5" if digest else ""
        return cls(name, clip.path, label, group, digest, file, clip.joints, clip.span, content)

    @classmethod
    def at(cls, path: str | Path) -> Self:
        """Return a video that is in no dataset."""
        if not (files := content_files(str(path))):
            raise BadVideoError(f"{path}: {why_no_video(str(path))}")
        return cls.of(Clip(Path(path).name, str(path)), content_digests([files])[0])
