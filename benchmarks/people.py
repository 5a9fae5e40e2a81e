"""How often an estimator puts a person in front of the wall behind them.

python -m benchmarks.people WEIZMANN --exclude ido,lena,shahar

The person is found by background subtraction, and the wall is the ring of pixels around the upper
half of their body, in the same depth map.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from models.depth.people import find_people
from models.images import resize
from pipeline import estimate_depth, read_video
from storage.media.files import find_videos, stem


def is_in_front(depth: np.ndarray, person: np.ndarray) -> bool:
    depth = resize(depth, person.shape)
    near, far = (cv2.dilate(person.astype(np.uint8), np.ones((n, n), np.uint8)) for n in (9, 25))
    upper = np.arange(len(person))[:, None] <= np.median(np.nonzero(person)[0])
    return bool(np.median(depth[person & upper]) < np.median(depth[(far > near) & upper]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, help="still-camera clips, named PERSON_ACTION")
    parser.add_argument("--exclude", default="", help="the people that the estimator trained on")
    parser.add_argument("--model", default="builtin")
    parser.add_argument("--every", type=int, default=8, help="use every so-manyth frame")
    arguments = parser.parse_args()

    excluded = arguments.exclude.split(",")
    names = [n for n in find_videos(arguments.clips) if stem(n).split("_")[0] not in excluded]
    clips = [read_video(arguments.clips / name) for name in names]
    found = [
        (clip[index], mask)
        for clip, masks in zip(clips, find_people(clips), strict=True)
        for index, mask in enumerate(masks)
        if mask is not None and index % arguments.every == 0
    ]
    maps = estimate_depth(np.stack([frame for frame, _ in found]), model=arguments.model)
    right = sum(is_in_front(depth, mask) for depth, (_, mask) in zip(maps, found, strict=True))
    print(f"In front in {right} of {len(found)} frames ({right / len(found):.1%})")


if __name__ == "__main__":
    main()
