"""ActivityNet 1.2 (Caba Heilbron et al., 2015): train on `training`, score on `validation`."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from configs.errors import Depth2ActionError
from storage.datasets.dataset import Clip, Dataset, Download, official_splits
from storage.tables import read_text

_INSTRUCTIONS = """\
Download release 1.2's annotations (activity_net.v1-2.min.json) and its videos by way of
http://activity-net.org/download.html and put them there. The videos may lie in any folder below,
named ID or v_ID, as MP4, MKV or WebM. If they lie elsewhere, give --data-dir."""
_CLIPS_IN_SPLIT = 4819 + 2383


def read_activitynet(root: Path) -> Dataset:
    download = Download(root, _INSTRUCTIONS)
    found = download.lists("activity_net.v1-2*.json")
    if not found:
        return download.without_lists("activity_net.v1-2*.json")

    subsets: dict[str, list[Clip]] = defaultdict(list)
    try:
        for key, entry in sorted(json.loads(read_text(found[0]))["database"].items()):
            # An id has 11 characters, and may itself begin with "v_".
            name = key if len(key) == 11 else key.removeprefix("v_")
            if entry["annotations"]:
                path = download.paths.get(f"v_{name}") or download.path(name)
                label = _longest_label(entry["annotations"])
                subsets[entry["subset"]].append(Clip(name, path, label, name))
    except (ValueError, KeyError, TypeError) as error:
        raise Depth2ActionError(f"{found[0]} is not ActivityNet's annotations: {error!r}") from None
    return official_splits({1: (subsets["training"], subsets["validation"])}, [_CLIPS_IN_SPLIT])


def _longest_label(annotations: list[dict[str, Any]]) -> str:
    """Return the label that covers the most time. A tie goes to the first in the alphabet."""
    seconds: dict[str, float] = defaultdict(float)
    for annotation in annotations:
        start, end = annotation["segment"]
        seconds[annotation["label"]] += end - start
    return max(sorted(seconds), key=lambda label: seconds[label])
