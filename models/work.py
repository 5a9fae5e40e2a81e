"""How a caller lets the mathematics use several cores."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

# Either `map`, or one that runs in other processes. So it must be given what can be pickled.
type Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
