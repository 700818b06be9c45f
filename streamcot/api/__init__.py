"""The Python API, in River's style."""

from streamcot.api.classifier import Classifier

__all__ = ["Classifier"]
