"""Decoding recordings, the voice activity detector (VAD) and log-mel features."""
