"""The errors of the depth estimators in the package, on a folder of RGB-D pairs.

python -m benchmarks.estimators nyu/test
"""

import argparse
import tempfile
from pathlib import Path

from configs.loading import settings_from
from storage.media.rgbd import list_pairs
from tasks.scoring.depth import score_depth
from tasks.steps.depth import DepthStep
from tasks.steps.estimators import HEADS
from tasks.steps.workspace import Workspace


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path, help="a folder with rgb/ and depth/")
    pairs = list_pairs(parser.parse_args().pairs)
    with tempfile.TemporaryDirectory() as folder:
        for model in HEADS:
            step = DepthStep(Workspace(Path(folder), settings_from({"depth.model": model})))
            for region, errors in score_depth(step, pairs).items():
                figures = ", ".join(f"{name} {value:.3f}" for name, value in errors.items())
                print(f"{model}, {region}: {figures}", flush=True)


if __name__ == "__main__":
    main()
