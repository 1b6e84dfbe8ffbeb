"""whisper-fast: Whisper that computes only what new audio is likely to have changed.

Whisper pads its input to 30 s, and most of a decode is the encoder's work on that padding. The padding's attention
keys and values hardly depend on the speech, so they are measured once (`calibration`), and the frames that hold audio
attend to the stored ones (`network`). Old frames hardly change either, so each step computes only some of them again
(`cached_audio`). The previous partial is the draft for speculative decoding (`decoder`), and only its newest and most
doubtful tokens are checked (`cached_text`).
"""
