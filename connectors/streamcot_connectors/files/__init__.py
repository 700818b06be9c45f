"""Events from JSON Lines, CSV and Parquet files, and predictions and alarms to files."""

from streamcot_connectors.files.sink import FileSink
from streamcot_connectors.files.source import FileSource

__all__ = ["FileSink", "FileSource"]
