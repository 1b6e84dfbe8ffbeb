"""whisper-fast: Whisper that computes only the frames that hold audio.

Whisper pads its input to 30 s, and most of a decode is the encoder's work on that padding. The padding's attention
keys and values hardly depend on the speech, so they are measured once (`calibration`), and the frames that hold audio
attend to the stored ones (`network`). The previous partial is the draft for speculative decoding (`decoder`).
"""
