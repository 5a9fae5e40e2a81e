"""Render HTML pages that need no network and no scripts."""

import base64
from pathlib import Path

import jinja2

from pipeline.reports.console import interval, percent, points
from tasks.running.history import format_bytes


def render(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = {"percent": percent, "points": points, "bytes": format_bytes, "interval": interval}
    environment.filters |= filters
    return environment.get_template(template).render(values)


def embedded(file: bytes) -> str:
    return base64.b64encode(file).decode()
