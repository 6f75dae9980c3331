"""The library under the book. Its public names are listed in the book's API reference."""

__version__ = "0.1.0"
