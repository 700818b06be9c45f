"""The whole daemon on a built-in stream, with no broker."""
