"""The encoders, by the name that `streams.NAME.encoder` takes.

A stream that names none gets the first one here that takes its kind of features.
"""

from models.encoders.encoder import Encoder
from models.encoders.fisher import FisherVector
from models.encoders.layout import Layout
from models.encoders.vlad import Vlad

ENCODERS: dict[str, type[Encoder]] = {
    "layout": Layout,
    "vlad": Vlad,
    "fisher": FisherVector,
}
