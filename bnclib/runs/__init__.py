"""The runs folder: its format, and reading, checking and merging it. Nothing here imports torch."""
