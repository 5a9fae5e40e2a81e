"""Every setting, with its type, bounds and default. `docs/settings.md` says what each one does."""

import re
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)


def _as_list(value: object) -> object:
    """Let `1` and `a,b` stand for `[1]` and `[a, b]`."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    return [value] if isinstance(value, int) else value


Precision = Literal["auto", "fp32", "bf16", "fp16"]
Source = Literal["depth", "mdmm", "difference", "moments"]
DescriptorFusion = Literal["fc6", "conv5", "early", "late"]
Share = Annotated[float, Field(ge=0, le=1)]
Side = Annotated[int, Field(ge=28, le=2160)]
StreamName = Annotated[str, Field(pattern=r"^[A-Za-z][\w-]*$")]
Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
Numbers = Annotated[tuple[PositiveInt, ...], BeforeValidator(_as_list)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_yes_for_one(cls, value: object, info: ValidationInfo) -> object:
        if (
            isinstance(value, bool)
            and cls.model_fields[str(info.field_name)].annotation is not bool
        ):
            raise ValueError("this setting is not a yes or no")
        return value


class Frames(Section):
    size: Side = 240
    fps: PositiveFloat = 30
    quality: int = Field(default=85, ge=1, le=100)


class Depth(Section):
    model: str = Field(default="depth-anything/Depth-Anything-V2-Small-hf", min_length=1)
    size: Side | None = None
    map_size: Side = 84
    precision: Precision = "auto"


class Stdn(Section):
    method: Literal["stdn", "none"] = "stdn"
    window: int = Field(default=16, ge=1, le=1024)
    bands: int = Field(default=3, ge=1, le=16)
    percentile: float = Field(default=95, gt=0, le=100)


class Motion(Section):
    length: int = Field(default=10, ge=1, le=1024)


class Features(Section):
    frames: int = Field(default=5, ge=1, le=1024)
    precision: Precision = "auto"


class Stream(Section):
    source: Source
    network: str = "vgg16"


class Codebook(Section):
    dimensions: int = Field(default=64, ge=1, le=512)
    centers: int = Field(default=256, ge=1, le=4096)
    neighbors: PositiveInt = 5
    samples: int = Field(default=100_000, ge=1000, le=2_000_000)


class Svm(Section):
    c: PositiveFloat = 10
    folds: int = Field(default=3, ge=2, le=100)


class Fusion(Section):
    descriptors: DescriptorFusion = "early"
    streams: Names | None = Field(default=None, min_length=1)


class Data(Section):
    splits: Numbers | None = Field(default=None, min_length=1)
    folds: int = Field(default=5, ge=2, le=1000)
    group_pattern: str | None = None
    train_only: Names = ()
    max_skipped: Share = 0.1

    @field_validator("group_pattern")
    @classmethod
    def _check_pattern(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        return pattern


class Run(Section):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    batch_size: int | None = Field(default=None, ge=1, le=4096)
    shards: int | None = Field(default=None, ge=1, le=1000)


class Resources(Section):
    partition: str | None = None
    cpus: PositiveInt = 4
    gpus: int = Field(default=0, ge=0, le=1)
    memory_gb: PositiveFloat = 8
    minutes: PositiveInt = 120
    options: dict[str, str] = {}


class Slurm(Section):
    enabled: bool = False
    max_jobs: PositiveInt = 32
    retries: int = Field(default=2, ge=0)
    light: Resources = Resources(cpus=2, memory_gb=4)
    network: Resources = Resources(gpus=1)
    fit: Resources = Resources(memory_gb=12)


class DepthTraining(Section):
    views: PositiveInt = 6
    epochs: PositiveInt = 14
    batch_size: PositiveInt = 16
    learning_rate: PositiveFloat = 0.002
    people_share: Share = 0.5


class Settings(Section):
    frames: Frames = Frames()
    depth: Depth = Depth()
    stdn: Stdn = Stdn()
    motion: Motion = Motion()
    features: Features = Features()
    streams: dict[StreamName, Stream] = Field(
        default={"depth-spatial": Stream(source="depth"), "depth-temporal": Stream(source="mdmm")},
        min_length=1,
    )
    codebook: Codebook = Codebook()
    svm: Svm = Svm()
    fusion: Fusion = Fusion()
    data: Data = Data()
    run: Run = Run()
    slurm: Slurm = Slurm()
    depth_training: DepthTraining = DepthTraining()
    seed: int = Field(default=0, ge=0, lt=2**31)

    @property
    def fused_streams(self) -> tuple[str, ...]:
        """The streams behind the headline accuracy. Any others are only reported."""
        return tuple(dict.fromkeys(self.fusion.streams or self.streams))

    def deciding(self) -> dict[str, object]:
        """The settings that decide a result, less those that only say how to compute it."""
        return self.model_dump(mode="json", exclude={"run", "slurm", "depth_training"})

    @model_validator(mode="after")
    def _check_across_sections(self) -> Self:
        for name in self.fused_streams:
            if name not in self.streams:
                raise ValueError(
                    f"fusion.streams names {name!r}, but the streams are: {', '.join(self.streams)}"
                )
        if self.codebook.neighbors > self.codebook.centers:
            raise ValueError(
                f"codebook.neighbors ({self.codebook.neighbors}) must not exceed "
                f"codebook.centers ({self.codebook.centers})"
            )
        return self
