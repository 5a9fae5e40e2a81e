"""Cross-validate HMDB51's clips under meaningless names: with no groups, found ones and true ones.

python -m benchmarks.groups HMDB51 FOLDER [FLAGS...]

FOLDER gets the renamed clips and the work folder. The flags are RunDataset's, such as --config.
"""

import argparse
import json
import shutil
from pathlib import Path
from random import Random

from benchmarks.harness import luigi
from pipeline.reports.console import print_table
from storage.datasets.hmdb51 import read_hmdb51
from storage.tables import to_csv


def write_manifests(source: Path, folder: Path) -> list[str]:
    """Copy the clips, and list them once for each way of grouping. Return those ways."""
    clips = read_hmdb51(source.absolute()).clips
    Random(0).shuffle(clips)
    paths = [f"clips/{number:04}{Path(clip.path).suffix}" for number, clip in enumerate(clips)]
    (folder / "clips").mkdir(parents=True, exist_ok=True)
    for clip, path in zip(clips, paths, strict=True):
        if not (folder / path).exists():
            shutil.copyfile(clip.path, folder / path)
    groupings = {"none": paths, "found": [""] * len(clips), "true": [c.group for c in clips]}
    for name, groups in groupings.items():
        rows = zip(paths, (clip.label for clip in clips), groups, strict=True)
        (folder / f"{name}.csv").write_text(to_csv(("path", "label", "group"), rows))
    return list(groupings)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source", type=Path)
    parser.add_argument("folder", type=Path)
    arguments, flags = parser.parse_known_args()
    rows = []
    for name in write_manifests(arguments.source, arguments.folder):
        printed = luigi(arguments.folder, "RunDataset", "--dataset", f"{name}.csv", *flags).printed
        results = json.loads(Path(printed.splitlines()[-1], "results.json").read_bytes())
        rows.append([name, len(results["groups"]), f"{results['accuracy']:.1%}"])
    print_table(["Groups", "How many", "Accuracy"], rows)


if __name__ == "__main__":
    main()
