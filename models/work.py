"""The type through which a caller lets an algorithm use several cores."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

# This is `map`, or an equivalent that runs in other processes, so its arguments must be picklable.
type Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
