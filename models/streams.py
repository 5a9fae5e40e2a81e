"""Check that the parts of a run's streams go together, and work out what they read."""

from collections.abc import Iterable

from configs.errors import Depth2ActionError
from configs.settings import TRAJECTORIES, Settings, Stream
from models.backbones import BACKBONES
from models.encoders import ENCODERS
from models.encoders.encoder import Encoder
from models.sources import SOURCES

_TRACKED_SOURCES = ("depth", "rgb")
_SECTIONS_OF_METHOD = {
    "svm": (
        *("stdn", "motion", "flow", "features", "trajectories", "streams"),
        *("tuning", "codebook", "svm", "fusion"),
    ),
    "prnn": ("prnn",),
}


def sees_depth(stream: Stream) -> bool:
    return SOURCES[stream.source].sees_depth()


def uses_depth(settings: Settings) -> bool:
    return settings.method == "prnn" or any(map(sees_depth, settings.streams.values()))


def encoder_names(stream: Stream) -> list[str]:
    """Return the encoders that take the stream's features. The first is its default."""
    kind = "tracks" if stream.network == TRAJECTORIES else SOURCES[stream.source].feature_kind
    return [name for name, encoder in ENCODERS.items() if kind in encoder.takes]


def encoder_name(stream: Stream) -> str:
    return stream.encoder or encoder_names(stream)[0]


def encoder_type(stream: Stream) -> type[Encoder]:
    return ENCODERS[encoder_name(stream)]


def unused_sections(settings: Settings) -> set[str]:
    """Return the sections of the settings that this method and these streams do not read."""
    streams = settings.streams.values()
    unused = {"tables"}
    if not any(stream.tuned for stream in streams):
        unused.add("tuning")
    if not any(stream.network == TRAJECTORIES for stream in streams):
        unused.add("trajectories")
    stages = {SOURCES[stream.source].stage for stream in streams}
    if "flow" not in stages and "warp" not in settings.normalizations:
        unused.add("flow")
    for method, sections in _SECTIONS_OF_METHOD.items():
        if method != settings.method:
            unused.update(sections)
    return unused


def deciding_settings(settings: Settings) -> dict[str, object]:
    """Return the settings that decide a result, without those that only say how to compute it."""
    others = {"run", "slurm", "depth_training", *unused_sections(settings)}
    return settings.model_dump(mode="json", exclude=others)


def check_streams(settings: Settings) -> None:
    for name, stream in settings.streams.items():
        check_stream(name, stream)
    needs_color = "warp" in settings.normalizations or not all(
        map(sees_depth, settings.streams.values())
    )
    if settings.from_sensor and needs_color:
        raise Depth2ActionError(
            "A sensor's recordings have no RGB, for streams or stdn.method=warp"
        )


def check_stream(name: str, stream: Stream) -> None:
    """Refuse a stream whose source, network, encoder and options do not go together."""
    _check_name(name, "source", stream.source, SOURCES)
    _check_name(name, "network", stream.network, [*BACKBONES, TRAJECTORIES])
    if stream.network == TRAJECTORIES:
        suited, is_tunable = list(_TRACKED_SOURCES), False
    else:
        backbone = BACKBONES[stream.network]
        suited = [key for key, source in SOURCES.items() if source.suits(backbone)]
        is_tunable = backbone.is_tunable and SOURCES[stream.source].is_tunable
    if stream.source not in suited:
        raise Depth2ActionError(
            f"streams.{name}: {stream.network} can't take {stream.source}, "
            f"only: {', '.join(suited)}"
        )
    if stream.encoder is not None:
        _check_name(name, "encoder", stream.encoder, encoder_names(stream))
    if stream.stdn and not sees_depth(stream):
        raise Depth2ActionError(
            f"streams.{name}.stdn is for depth, and the source is {stream.source}"
        )
    if stream.tuned and not is_tunable:
        tunable = ", ".join(key for key, each in BACKBONES.items() if each.is_tunable)
        raise Depth2ActionError(
            f"streams.{name}: {stream.network} on {stream.source} can't be fine-tuned. "
            f"These networks can, on any source but the views: {tunable}"
        )


def _check_name(stream: str, setting: str, given: str, valid: Iterable[str]) -> None:
    if given not in valid:
        raise Depth2ActionError(
            f"Bad value {given!r} for streams.{stream}.{setting}. Valid: {', '.join(valid)}"
        )
