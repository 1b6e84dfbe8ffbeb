"""Small runs for the tests of the report and the notebooks. Their text is model-written."""

import json
import random
from pathlib import Path

import numpy as np
import soundfile

import tracekit
from tracekit.traces import Clip, Message, Partial, Span, Trace

MARKUP = '</script><!--<script><img src=x onerror="window.injected=1"> {{ 1 }} $x^$ &amp; 🙂'
WORDS = "please send the blue parcel to my office on monday before nine and call me".split()  # noqa: SIM905
COUNTS = ("right", "early", "missed", "interrupted", "interrupted_at_least", "latency_ms")
PLUGIN = "def detect(moments):\n    return [(len(m.text) * 37 % 101) / 101 for m in moments]\n"


def embedded(path, name):
    return json.loads(
        Path(path).read_text("utf-8").split(f'<script id="{name}"')[1].split(">", 1)[1].split("</script>")[0]
    )


def spoken(turn_id, text, pause_ms=0, step=" ", **facts):
    """A word every 300 ms, with a pause halfway. Each partial ends with its newest word misheard."""
    said = text.split(step) if step else list(text)
    half = len(said) // 2
    times = [300 * (n + 1) + (pause_ms if n >= half else 0) for n in range(len(said))]
    partials = [Partial(ms, step.join([*said[:n], "um"]), "") for n, ms in enumerate(times)]
    speech = (Span(0, 300 * half), Span(300 * half + pause_ms, times[-1])) if pause_ms else (Span(0, times[-1]),)
    return Trace(turn_id, (*partials, Partial(times[-1] + 300, text, text)), text, speech, **facts)


def plain_turns(count):
    draw, pauses_ms = random.Random(0), (0, 250, 400, 700, 1100, 1700)
    return [
        spoken(f"turn-{n:05d}", " ".join(WORDS[: draw.randint(2, 15)]), draw.choice(pauses_ms),
               speaker=f"speaker-{n % 20}", language="en")
        for n in range(count)
    ]  # fmt: skip


def odd_turns():
    return [
        spoken(MARKUP, f"say {MARKUP} now", 600, speaker=MARKUP,
               reference=MARKUP, context=(Message(MARKUP, MARKUP),)),
        spoken("arabic", "أريد أن أحجز طاولة لشخصين في الساعة 8 مساء.", 500, language="ar"),
        spoken("chinese", "我想订一张明天去上海的火车票。", 500, step="", language="zh"),
        spoken("long", "x" * 300 + " y"),
        Trace("wordless", (), "", (Span(100, 500),)),
        Trace("silent", (), "", ()),
    ]  # fmt: skip


def tone(path, seconds=6.0, from_s=0.0):
    times = np.arange(int(seconds * 16_000)) / 16_000
    soundfile.write(path, 0.3 * np.sin(2 * np.pi * 440 * times) * (times >= from_s), 16_000)
    return Clip(str(path))


def import_untimed(folder, traces):
    """A log that tells neither the pauses nor the end of speech, and has no audio."""
    rows = [
        {"id": trace.id, "time_ms": partial.time_ms, "text": partial.text, "is_final": is_final}
        for trace in traces
        for partial, is_final in (*((partial, False) for partial in trace.partials), (trace.partials[-1], True))
    ]
    (log := folder.with_suffix(".jsonl")).write_text("\n".join(map(json.dumps, rows)))
    tracekit.import_logs(log, run=folder)
    return folder
