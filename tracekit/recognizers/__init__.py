"""Streaming recognizers, one per file. `base.py` has their interface, and `registry.py` finds them by name."""
