"""How far a precision moves the answer from that of fp32, at worst over some videos.

python -m benchmarks.precision CLIPS... [--precision bf16] [--config fast]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import BUILTIN, gather, measure
from configs.settings import Codebook, Settings
from models.encoders.encoder import l2_normalize
from models.encoders.vlad import Vlad, fit_codebook, latent_concepts
from models.halves import widen
from models.rows import Arrays
from pipeline import ComputeMotionMaps, ExtractFeatures
from pipeline.reports.console import print_table
from storage.cache.artifacts import read_arrays
from tasks.running.job import Flags


def run(flags: Flags, depth: str, features: str) -> tuple[list[np.ndarray], list[list[Arrays]]]:
    """Each video's MDMMs, and for each stream each video's features."""
    overrides = f"{flags.set} depth.precision={depth} features.precision={features}"
    task = ExtractFeatures(**flags._replace(set=overrides)._asdict())
    measure(Path.cwd(), "luigi", *task.arguments())
    videos, workspace, cache = task.job.videos, task.job.workspace, task.job.cache
    motion = ComputeMotionMaps.steps(workspace)[0]
    return (
        [widen(read_arrays(cache.path(motion, video), "mdmm")["mdmm"]) for video in videos],
        [
            [read_arrays(cache.path(step, video)) for video in videos]
            for step in task.steps(workspace)
        ],
    )


def least_cosines(exact: list[Arrays], other: list[Arrays]) -> np.ndarray:
    """Of the mean fc6, of conv5, and of its VLAD under a codebook of the exact features."""
    concepts = np.concatenate([latent_concepts(video["conv5"]) for video in exact])
    codebook = Vlad(*fit_codebook(concepts, Codebook(), 0))

    def vectors(video: Arrays) -> list[np.ndarray]:
        described = codebook.transform(video, Settings())
        return [
            l2_normalize(widen(v).ravel())
            for v in (described["fc6"], video["conv5"], described["conv5"])
        ]

    pairs = zip(map(vectors, exact), map(vectors, other), strict=True)
    return np.asarray(np.min([list(map(np.dot, *pair, strict=True)) for pair in pairs], axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, nargs="+", help="videos, or folders of them")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--config", default="")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        gather(arguments.clips, Path(folder, "clips"))
        flags = Flags(f"{folder}/clips", "", f"{folder}/work", arguments.config, BUILTIN)
        exact_maps, exact = run(flags, "fp32", "fp32")
        rows = []
        for title, depth in (("Features alone", "fp32"), ("Depth too", arguments.precision)):
            maps, other = run(flags, depth, arguments.precision)
            pairs = zip(exact_maps, maps, strict=True)
            error = max(np.linalg.norm(a - b) / np.linalg.norm(a) for a, b in pairs)
            cosines = np.min(list(map(least_cosines, exact, other, strict=True)), axis=0)
            rows.append([title, f"{error:.1%}", *(f"{cosine:.4f}" for cosine in cosines)])
    print_table([f"In {arguments.precision}", "MDMM error", "fc6 cosine", "conv5", "VLAD"], rows)


if __name__ == "__main__":
    main()
