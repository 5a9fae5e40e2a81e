"""How many frames a second a PRNN model takes live, in Python and through `predict --live`.

python -m benchmarks.live MODEL RECORDINGS...
"""

import argparse
import time
from pathlib import Path

from benchmarks.harness import measure
from pipeline import Recognizer, read_recording


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("recordings", type=Path, nargs="+")
    arguments = parser.parse_args()
    recordings = [read_recording(path) for path in arguments.recordings]
    live, seconds = Recognizer.load(arguments.model).live(), []
    for recording in recordings:
        live.reset()
        for depth in recording:
            start = time.perf_counter()
            live.update(depth)
            seconds.append(time.perf_counter() - start)
    frames = len(seconds)
    print(f"{frames:,} frames. In Python: {frames / sum(seconds):,.0f} a second")
    print(f"99% of the frames take under {1000 * sorted(seconds)[frames * 99 // 100]:.1f} ms")
    words = "predict", arguments.model, *arguments.recordings, "--live", "--format=csv"
    cost = measure(Path.cwd(), "depth2action", *words)
    print(f"The whole command: {frames / cost.seconds:,.0f} a second")


if __name__ == "__main__":
    main()
