"""Every setting, with its type, bounds and default. `docs/settings.md` says what each one does."""

import re
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)


def _as_list(value: object) -> object:
    """Let `1` and `a,b` stand for `[1]` and `[a, b]`."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    return [value] if isinstance(value, int | float) else value


_HUGE = 10**9  # No setting works past this, and some would overflow.
Count = Annotated[int, Field(ge=1, le=_HUGE)]
Positive = Annotated[float, Field(ge=1 / _HUGE, le=_HUGE)]
Precision = Literal["auto", "fp32", "bf16", "fp16"]
Normalization = Literal["stdn", "blended", "none", "intra-frame", "uniform", "gaussian", "warp"]
Rule = Literal["fc6", "conv5", "early", "late", "end-to-end"]
TableRows = Literal["unnormalized", "difference", "depth-c3d", "rgb", "flow", "rgb-c3d", "idt"]
Variant = Literal["prnn", "no-refining", "no-pretraining", "vanilla"]
RefiningTarget = Literal["switched", "masked"]
Share = Annotated[float, Field(ge=0, le=1)]
Dropout = Annotated[float, Field(ge=0, lt=1)]
Side = Annotated[int, Field(ge=28, le=2160)]
StreamName = Annotated[str, Field(pattern=r"^[A-Za-z][\w-]*$")]
Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
Numbers = Annotated[tuple[Count, ...], BeforeValidator(_as_list)]
Width = Annotated[int, Field(ge=1, le=8192)]
Widths = Annotated[tuple[Width, ...], BeforeValidator(_as_list)]
Variants = Annotated[tuple[Variant, ...], BeforeValidator(_as_list)]

SENSOR = "sensor"  # This value of depth.model means that the clips are already depth.
TRAJECTORIES = "idt"  # A stream can name this in place of a network.


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _reject_bool_for_other_types(cls, value: object, info: ValidationInfo) -> object:
        if (
            isinstance(value, bool)
            and cls.model_fields[str(info.field_name)].annotation is not bool
        ):
            raise ValueError("this setting is not a yes or no")
        return value


class Frames(Section):
    size: Side = 240
    fps: float = Field(default=30, ge=0.001, le=100_000)
    quality: int = Field(default=85, ge=1, le=100)


class Depth(Section):
    model: str = Field(default="depth-anything/Depth-Anything-V2-Small-hf", min_length=1)
    size: Side | None = None
    map_size: Side = 84
    keyframe_rate: float | None = Field(default=5, ge=1, le=1000)
    precision: Precision = "fp32"


class Stdn(Section):
    method: Normalization = "stdn"
    window: int = Field(default=16, ge=1, le=1024)
    bands: int = Field(default=3, ge=1, le=16)
    percentile: float = Field(default=95, gt=0, le=100)
    radius: int = Field(default=2, ge=1, le=32)


class Motion(Section):
    length: int = Field(default=10, ge=1, le=1024)


class Flow(Section):
    size: Side = 120


class Features(Section):
    frames: int = Field(default=5, ge=1, le=1024)
    clips: int = Field(default=5, ge=1, le=192)
    precision: Precision = "fp32"
    c3d_checkpoint: str | None = None


class Trajectories(Section):
    most: int = Field(default=4000, ge=100, le=1_000_000)
    gaussians: int = Field(default=256, ge=1, le=1024)
    place_weight: float = Field(default=0, ge=0, le=100)


class Stream(Section):
    source: str
    network: str = "vgg16"
    # It is left out of dumps while unset, as the stored keys of earlier runs do not have it.
    encoder: str | None = Field(default=None, exclude_if=lambda name: name is None)
    tuned: bool = False
    stdn: Normalization | None = None  # This overrides stdn.method.
    # This overrides features.frames or features.clips.
    frames: int | None = Field(default=None, ge=1, le=1024)


class Schedule(Section):
    learning_rate: Positive
    steps: Count
    decay_every: Count
    batch_size: int = Field(default=256, ge=1, le=65536)
    dropout: tuple[Dropout, Dropout] = (0.9, 0.8)
    frozen_layers: int = Field(default=0, ge=0, le=_HUGE)


class Transfer(Section):
    learning_rate: Positive = 1e-5
    epochs: Positive = 1


class Tuning(Section):
    spatial: Schedule = Schedule(learning_rate=0.001, steps=66_000, decay_every=15_000)
    temporal: Schedule = Schedule(learning_rate=0.005, steps=100_000, decay_every=20_000)
    c3d: Schedule = Schedule(
        learning_rate=0.005, steps=34_000, decay_every=8000, batch_size=30, dropout=(0.5, 0.5)
    )
    start_from: str | None = None
    transfer: Transfer = Transfer()
    validation: float = Field(default=0.1, ge=0, le=0.5)
    test_frames: int = Field(default=25, ge=1, le=1024)
    test_crops: Literal[1, 10] = 10
    precision: Precision = "auto"
    processes: int | None = Field(default=None, ge=1, le=64)


class Codebook(Section):
    dimensions: int = Field(default=64, ge=1, le=512)
    centers: int = Field(default=256, ge=1, le=4096)
    neighbors: Count = 5
    samples: int = Field(default=100_000, ge=1000, le=2_000_000)


class Svm(Section):
    loss: Literal["hinge", "squares"] = "hinge"
    c: Positive = 10
    folds: int = Field(default=3, ge=2, le=100)


class Fusion(Section):
    descriptors: Rule = "early"
    streams: Names | None = Field(default=None, min_length=1)
    scores: dict[StreamName, str] = {}


class Tables(Section):
    network: str = "vgg16"
    tuned: bool = False
    leave_out: Annotated[tuple[TableRows, ...], BeforeValidator(_as_list)] = ()


class Data(Section):
    splits: Numbers | None = Field(default=None, min_length=1)
    folds: int = Field(default=5, ge=2, le=1000)
    layout: str | None = None
    group_pattern: str | None = None
    train_only: Names = ()
    max_skipped: Share = 0.1

    @field_validator("layout")
    @classmethod
    def _check_layout(cls, layout: str | None) -> str | None:
        if layout is None:
            return None
        levels = layout.lower().replace("\\", "/").strip("/").split("/")
        named = sorted(level for level in levels if level != "_")
        if [each for each in ("group", "label", "split") if each in named] != named or (
            "label" not in named
        ):
            raise ValueError(
                "name the levels of the paths, as in group/label: one label, at most one group "
                "and one split, and _ for any other"
            )
        return "/".join(levels)

    @field_validator("group_pattern")
    @classmethod
    def _check_pattern(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"not a regular expression: {error}") from None
        return pattern


class Run(Section):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    batch_size: int | None = Field(default=None, ge=1, le=4096)
    shards: int | None = Field(default=None, ge=1, le=1000)


class Resources(Section):
    partition: str | None = None
    cpus: Count = 4
    gpus: int = Field(default=0, ge=0, le=16)
    memory_gb: Positive = 8
    minutes: Count = 120
    options: dict[str, str] = {}


class Slurm(Section):
    enabled: bool = False
    max_jobs: Count = 32
    retries: int = Field(default=2, ge=0, le=1000)
    light: Resources = Resources(cpus=2, memory_gb=4)
    network: Resources = Resources(gpus=1)
    fit: Resources = Resources(memory_gb=12)
    tuning: Resources = Resources(cpus=8, gpus=1, memory_gb=16, minutes=720)


class DepthTraining(Section):
    views: Count = 6
    epochs: Count = 14
    batch_size: Count = 16
    learning_rate: Positive = 0.002
    people_share: Share = 0.5
    width: int = Field(default=16, ge=1, le=256)


class PrnnInput(Section):
    size: int = Field(default=224, ge=16, le=512)
    crop: bool = False
    views: Literal[1, 3] = 1
    motion: bool = False
    stride: int = Field(default=1, ge=1, le=100)
    max_frames: int = Field(default=100, ge=1, le=10_000)


class PrnnNetwork(Section):
    widths: Widths = Field(default=(64, 128, 256, 512, 512), min_length=1, max_length=8)
    features: Width = 1000
    hidden: Width = 1000
    layers: int = Field(default=2, ge=1, le=8)
    output_tanh: bool = True
    batch_norm: bool = False
    dropout: Dropout = 0


class PrnnTraining(Section):
    learning_rate: Positive = 0.0001
    batch_size: Count = 10
    validation: float = Field(default=0.2, ge=0, le=0.5)
    patience: Count = 30
    finish: int = Field(default=0, ge=0, le=_HUGE)
    smoothing: int = Field(default=5, ge=1, le=99)
    augment: float = Field(default=0, ge=0, le=2)
    averaging: float = Field(default=0, ge=0, le=_HUGE)
    weight_decay: Share = 0

    @field_validator("smoothing")
    @classmethod
    def _check_odd(cls, window: int) -> int:
        if window % 2 == 0:
            raise ValueError("the window must be an odd number of frames")
        return window


class PrnnPretraining(Section):
    epochs: Count = 300
    joint_dropout: Share = 0


class PrnnLearning(Section):
    epochs: Count = 300
    regression_weight: float = Field(default=1, ge=0, le=_HUGE)


class PrnnRefining(Section):
    epochs: Count = 100
    rate_factor: Positive = 1
    alpha: Share = 0.2
    beta: float = Field(default=1, ge=0, le=_HUGE)
    target: RefiningTarget = "switched"
    prior: Literal["skeleton", "none"] = "skeleton"
    frames: int = Field(default=16, ge=1, le=1000)


class Prnn(Section):
    variants: Variants = Field(default=("prnn",), min_length=1)
    rounds: int = Field(default=1, ge=1, le=20)
    input: PrnnInput = PrnnInput()
    network: PrnnNetwork = PrnnNetwork()
    training: PrnnTraining = PrnnTraining()
    pretraining: PrnnPretraining = PrnnPretraining()
    learning: PrnnLearning = PrnnLearning()
    refining: PrnnRefining = PrnnRefining()


class Settings(Section):
    method: Literal["svm", "prnn"] = "svm"
    frames: Frames = Frames()
    depth: Depth = Depth()
    stdn: Stdn = Stdn()
    motion: Motion = Motion()
    flow: Flow = Flow()
    features: Features = Features()
    trajectories: Trajectories = Trajectories()
    streams: dict[StreamName, Stream] = Field(
        default={"depth-spatial": Stream(source="depth"), "depth-temporal": Stream(source="mdmm")},
        min_length=1,
    )
    tuning: Tuning = Tuning()
    codebook: Codebook = Codebook()
    svm: Svm = Svm()
    fusion: Fusion = Fusion()
    tables: Tables = Tables()
    prnn: Prnn = Prnn()
    data: Data = Data()
    run: Run = Run()
    slurm: Slurm = Slurm()
    depth_training: DepthTraining = DepthTraining()
    seed: int = Field(default=0, ge=0, lt=2**31)

    @property
    def fused_streams(self) -> tuple[str, ...]:
        """The streams that are fused for the headline accuracy. Any others are only reported."""
        return tuple(dict.fromkeys(self.fusion.streams or self.streams))

    @property
    def from_sensor(self) -> bool:
        return self.depth.model == SENSOR

    @property
    def normalizations(self) -> list[Normalization]:
        """The normalisations in use: `stdn.method`, and any that a stream overrides it with."""
        overrides = [stream.stdn for stream in self.streams.values() if stream.stdn]
        return list(dict.fromkeys([self.stdn.method, *overrides]))

    @model_validator(mode="after")
    def _check_across_sections(self) -> Self:
        for name in self.fused_streams:
            if name not in self.streams:
                raise ValueError(
                    f"fusion.streams names {name!r}, but the streams are: {', '.join(self.streams)}"
                )
            if self.fusion.descriptors == "end-to-end" and not self.streams[name].tuned:
                raise ValueError(
                    f"fusion.descriptors=end-to-end needs fine-tuned networks: set "
                    f"streams.{name}.tuned=true"
                )
        if both := self.streams.keys() & self.fusion.scores.keys():
            raise ValueError(f"{both.pop()} names both a stream and one of fusion.scores")
        if self.codebook.neighbors > self.codebook.centers:
            raise ValueError(
                f"codebook.neighbors ({self.codebook.neighbors}) must not exceed "
                f"codebook.centers ({self.codebook.centers})"
            )
        return self
