"""What replay tells the user on stderr, besides its progress and the turns that failed."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from tracekit.audio.decoding import SAMPLES_PER_MS, read_blocks
from tracekit.corpus.long_recordings import long_recording_notice
from tracekit.corpus.turn import Turn
from tracekit.errors import TracekitError
from tracekit.recognizers.base import RecognizerSpec, ReplaySettings
from tracekit.replaying.plan import Plan
from tracekit.util.progress import log
from tracekit.util.wording import counted

LONG_WAIT_S = 300


def warn_of_kept_turns(plan: Plan, spec: RecognizerSpec, drop_missing: bool) -> None:
    """Warn of stored turns that stay in the run although they may be out of date."""
    if plan.missing and not drop_missing:
        log.warning(
            "The corpus no longer has the recordings of %s, such as %r. Such turns stay in the run, and count "
            "in its labels and scores. Remove them with --drop-missing.",
            counted(len(plan.missing), "turn"),
            min(plan.missing),
        )
    if plan.unchanged and spec.unchecked:
        log.warning(
            "%s kept from an earlier replay. Not checked: %s. If those have changed, use another --run.",
            counted(plan.unchanged, "turn is", "turns are"),
            spec.unchecked,
        )


def announce_start(turns: Sequence[Turn], spec: RecognizerSpec, settings: ReplaySettings) -> None:
    """Say how many turns will be replayed, which are very long, and how much audio a hosted recognizer will get."""
    if notice := long_recording_notice(turns):
        log.warning("%s", notice)
    log.info("Replaying %s through %s.", counted(len(turns), "turn"), settings.recognizer)
    if spec.service:
        total_ms = settings.tail_ms * len(turns) * settings.vad
        for clip in filter(None, (clip for turn in turns for clip in (turn.audio, turn.other_side))):
            with suppress(TracekitError):  # Unreadable audio is reported later, when that turn is replayed.
                total_ms += sum(map(len, read_blocks(clip))) // SAMPLES_PER_MS
        log.warning(
            "Audio leaves this machine: about %.1f minutes go to %s, at real-time pace.",
            total_ms / 60_000,
            spec.service,
        )


def suggest_whisper_fast(expected_s: float) -> None:
    """Name the faster recognizer if exact Whisper is expected to take long."""
    if expected_s > LONG_WAIT_S:
        log.info(
            "This will take about %d minutes. `--recognizer whisper-fast` is many times faster, "
            "with slightly different partials.",
            round(expected_s / 60),
        )


def warn_of_mixed_languages(detected: Counter[str]) -> None:
    """Warn if detection found several languages, which is often its own mistake. `detected` counts turns."""
    if len(detected) > 1:
        found = ", ".join(f"{code} {count}" for code, count in detected.most_common(6))
        log.warning("Detected languages: %s. If your app is set to one, replay with --language.", found)
