"""One reader for each way in which a corpus is laid out on disk."""
