"""whisper-fast: Whisper that computes only the frames that hold audio.

Most of a decode is the encoder's work on the padding to 30 s, and what it makes of the padding hardly depends
on the speech. So the padding's keys and values are measured once (`calibration`), live frames attend to them
(`network`), and the previous partial serves as a draft of the next (`decoder`).
"""
