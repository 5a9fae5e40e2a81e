"""A sensor's recordings to the depth stage's artifacts."""

from typing import TYPE_CHECKING

from configs.settings import SENSOR
from models.halves import to_half
from tasks.reading import ReadingStep, check_unchanged
from tasks.steps.workspace import SENSOR_VERSION, Video

if TYPE_CHECKING:
    from storage.media.video import Header


class SensorStep(ReadingStep):
    stage = "depth"
    version = SENSOR_VERSION

    @property
    def options(self) -> dict[str, object]:
        return {"model": SENSOR, "map_size": self.settings.depth.map_size}

    def extract(self, video: Video) -> None:
        from storage.media.recordings import read_recording

        maps = read_recording(video.path, self.settings.frames.fps, self.settings.depth.map_size)
        with self.create(video, model=SENSOR, units="the sensor's", precision="fp16") as writer:
            for depth in maps:
                writer.append("depth", to_half(depth[None]))
            check_unchanged(video)

    def expected_bytes(self, header: Header) -> float:
        scale = min(self.settings.depth.map_size / min(header.height, header.width), 1)
        return 0.5 * scale**2 * header.height * header.width * header.frames
