"""Decoding recordings, the voice activity detector and log-mel features."""
