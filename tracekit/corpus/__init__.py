"""Read a corpus of recordings in any supported layout, and cut long recordings into turns."""
