"""Whisper as a streaming recognizer: the exact one and whisper-fast."""
