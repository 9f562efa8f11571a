"""The verbs of `python -m runner`."""
