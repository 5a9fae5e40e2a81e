"""Detect when a user's own module hides one of our packages, which have common names."""

import sys
from importlib.util import find_spec
from pathlib import Path


def check_not_hidden() -> None:
    home = Path(__file__).resolve().parents[1]
    for name in ("configs", "models", "storage", "tasks"):
        spec = (
            getattr(sys.modules[name], "__spec__", None) if name in sys.modules else find_spec(name)
        )
        places = [spec.origin, *(spec.submodule_search_locations or [])] if spec else []
        found = next(filter(None, places), None)
        if not found or Path(found).resolve() != home / name / "__init__.py":
            raise ImportError(
                f"{found or 'Another module'} hides depth2action's own package `{name}`. Rename "
                "it, or keep its folder off the import path: run Python with -P, and leave it out "
                "of PYTHONPATH."
            )
