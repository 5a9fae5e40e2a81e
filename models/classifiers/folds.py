"""Stratified folds that keep groups together."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from random import Random


def assign_folds(
    labels: Sequence[Hashable], groups: Sequence[Hashable], folds: int, seed: int
) -> list[int]:
    """Return each sample's fold. There are fewer than `folds` if no class has that many groups.

    Groups are assigned largest first, each to the fold with the fewest samples of its classes.
    """
    contents: dict[Hashable, Counter[Hashable]] = defaultdict(Counter)
    for label, group in zip(labels, groups, strict=True):
        contents[group][label] += 1
    groups_of_class = Counter(label for counts in contents.values() for label in counts)
    fold_counts: list[Counter[Hashable]] = [
        Counter() for _ in range(min(folds, max(groups_of_class.values())))
    ]
    sizes = [0] * len(fold_counts)

    order = list(contents)
    Random(seed).shuffle(order)
    fold_of = {}
    for group in sorted(order, key=lambda group: -contents[group].total()):
        counts = contents[group]
        overlaps = [sum(fold[label] * n for label, n in counts.items()) for fold in fold_counts]
        *_, chosen = min(zip(overlaps, sizes, range(len(fold_counts)), strict=True))
        fold_counts[chosen].update(counts)
        sizes[chosen] += counts.total()
        fold_of[group] = chosen
    return [fold_of[group] for group in groups]


def join_groups(*groupings: Sequence[Hashable]) -> list[int]:
    """Number the samples so that any two that share a value in any grouping share a number.

    An empty value joins nothing.
    """
    parents = list(range(len(groupings[0])))

    def root(sample: int) -> int:
        while parents[sample] != sample:
            parents[sample] = sample = parents[parents[sample]]
        return sample

    for grouping in groupings:
        first: dict[Hashable, int] = {}
        for sample, value in enumerate(grouping):
            if value != "":
                parents[root(sample)] = root(first.setdefault(value, sample))
    return [root(sample) for sample in range(len(parents))]
