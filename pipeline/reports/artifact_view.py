"""Describe one artifact on the terminal, and draw what it holds."""

import json
from pathlib import Path

import numpy as np
import yaml

from configs.errors import DamagedArtifactError, Depth2ActionError
from models.maps.shading import motion_images
from models.rows import evenly_spaced
from pipeline.reports import pictures
from pipeline.reports.console import print_table
from storage.cache import artifacts
from tasks.running.history import format_bytes

_SHOWN = 4  # How many moments a picture has.


def show_artifact(path: Path, output: Path | None) -> None:
    if not path.is_file():
        raise Depth2ActionError(f"There is no file {path}")
    try:
        attributes, layout = artifacts.read_attributes(path), artifacts.read_layout(path)
    except DamagedArtifactError:
        raise Depth2ActionError(f"{path} is damaged, or not an HDF5 file") from None
    if attributes.get("format") != artifacts.FORMAT:
        raise Depth2ActionError(f"{path} is an HDF5 file that depth2action did not write")
    settings = json.loads(attributes.pop("settings"))
    print(f"{path} ({format_bytes(path.stat().st_size)})\n")
    print_table(["Dataset", "Shape", "Type"], [(n, *kind) for n, kind in layout.items()], left=3)
    print()
    print(yaml.safe_dump(attributes | {"settings": settings}, allow_unicode=True, sort_keys=False))

    output = output or Path(f"{path.stem}.{attributes['stage']}.png")
    as_movie = pictures.is_movie(output)
    name = next((n for n in ("jpeg", "conv5", "difference", "depth", "flow") if n in layout), None)
    if name is None or attributes["stage"] == "encodings":
        has_tracks = "points" in layout
        points = artifacts.read_arrays(path, "points")["points"] if has_tracks else np.zeros(0)
        picture = pictures.tracks(points) if has_tracks else _matrices(path)
        pictures.save_picture(output.with_suffix(".png"), picture)
        print(output.with_suffix(".png"))
        return
    file = artifacts.Reader(path)

    def row_of_pictures(dataset: str) -> list[np.ndarray]:
        count = len(pictures.rows_of(file, dataset))
        return list(map(pictures.painter(file, dataset), evenly_spaced(range(count), _SHOWN)))

    if as_movie:
        frames = map(pictures.painter(file, name), range(len(pictures.rows_of(file, name))))
        fps = settings.get("frames", {}).get("fps", 30)
        pictures.save_movie(output, (pictures.grid([[frame]]) for frame in frames), fps)
    else:
        datasets = [name, "mdmm"] if "mdmm" in layout else [name]
        pictures.save_picture(output, pictures.grid(list(map(row_of_pictures, datasets))))
    print(output)


def _matrices(path: Path) -> np.ndarray:
    """Draw the first few matrices of a fitted artifact, as heat maps of their first rows."""
    layout = artifacts.read_layout(path)
    names = [name for name, (shape, _) in layout.items() if len(shape) == 2 and shape[0]][:_SHOWN]
    tiles = []
    for name in names:
        matrix = np.abs(next(artifacts.read_chunks(path, name, 512)).astype(np.float32))
        tiles.append(pictures.enlarge(pictures.colorize(motion_images(matrix)), (256, 320)))
    return pictures.grid([tiles], ["/".join(name.split("/")[-3:]) for name in names])
