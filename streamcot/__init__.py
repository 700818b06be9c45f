"""Learn from live multi-view streams with few labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamcot.api import Classifier as Classifier


def __getattr__(name: str) -> Any:
    """The API is imported on first use, so that the command line starts quickly."""
    if name != "Classifier":
        raise AttributeError(f"module 'streamcot' has no attribute {name!r}")
    return import_module("streamcot.api").Classifier
