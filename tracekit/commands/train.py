"""The `train` command."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tracekit import defaults
from tracekit.detectors.detector import Detector, Mode, parse_inputs
from tracekit.detectors.member import Member
from tracekit.detectors.seen import Seen
from tracekit.errors import TracekitError, require_range
from tracekit.models.speech_encoder_export import speech_encoder_folder
from tracekit.models.text_config import new_text_config
from tracekit.policy import Policy
from tracekit.scoring.evaluation import Conditions, Evaluation
from tracekit.storage.probability_cache import ProbabilityCache
from tracekit.storage.run import Run
from tracekit.training.examples import Examples, from_clean_text, from_files, from_run
from tracekit.training.parts import choose_parts
from tracekit.training.recipes import RECIPE_SETTINGS, make_schedule
from tracekit.training.saving import DetectorOutput
from tracekit.training.shipping import CannotTune, Tuned, tune_detector, tuning_summary
from tracekit.training.silence_members import train_audio_head, train_last_words
from tracekit.trust import count_checks
from tracekit.util.files import PathLike, as_paths, remove_ours
from tracekit.util.hub import model_folder
from tracekit.util.progress import log

if TYPE_CHECKING:
    import pandas as pd

# Nothing is known of the speakers yet, so even a sure detector outlasts most pauses, and an unsure one nearly all.
STARTER_POLICY = Policy.graded([(0.1, 2500), (0.5, 1500), (0.95, 800)])


def train(
    files: PathLike | Sequence[PathLike] = (),
    *,
    run: PathLike = defaults.RUN,
    output: PathLike | None = None,
    inputs: str | None = None,
    clean: PathLike | Sequence[PathLike] = (),
    budget: float = defaults.BUDGET,
    asr_latency_ms: int = 0,
    poll_ms: int = 0,
    model_ms: int | None = None,
    encoder: str = defaults.SPEECH_ENCODER,
    base: str = defaults.LANGUAGE_MODEL,
    recipe: str = "yes-no",
    method: str | None = None,
    prompt: str | None = None,
    answers: Sequence[str] = (),
    keep_punctuation: bool = False,
    epochs: int | None = None,
    learning_rate: float | None = None,
    batch_size: int | None = None,
    seed: int = 0,
    keep_untrusted: bool = False,
) -> "pd.DataFrame":
    """Train a detector's text and audio models, fit its combiner and policy, and save it.

    If the run has no traces and no files are given, this makes the starter: a text detector that learns from the
    packaged turns and `clean`, with a cautious policy.

    Args:
        files: Labelled texts made elsewhere, for the text model. The default is the run's dataset.
        run: The run folder. Its test turns are never used.
        output: The folder to write. The default is `detector` in the run. A detector that is already there is
            renamed to `detector-1`, `detector-2` and so on.
        inputs: "text", "audio" or "text,audio". The default is all that the run has enough data for.
        clean: Files of complete turns, for a run that has no traces yet. `label` takes them for any other run.
        budget: The share of pauses that the policy may cut off.
        asr_latency_ms: How late partials arrive in the app.
        poll_ms: How often the app calls the text model, if it does so on a timer.
        model_ms: How long each model takes to answer in the app. The default is measured on this machine.
        encoder: The Whisper model whose frozen encoder the audio model listens through.
        base: The causal language model that the text model starts from.
        recipe: "yes-no", "decision-tokens" or "eos".
        method: "lora", "full" or "probe". The default is the recipe's, as it is for the next six.
        prompt: A template with `{text}`, and perhaps `{question}`, `{context}`, `{agent}` or `{digits}`.
        answers: The answers for finished and for unfinished.
        keep_punctuation: Whether the text model reads punctuation.
        epochs: How often to go through the rows. If it is not given, training also ends after 22,400 rows.
        learning_rate: The peak learning rate.
        batch_size: The rows in one step.
        seed: Fixes the order of the rows and the first weights.
        keep_untrusted: Take every turn as it was recorded: set none aside, and leave blips in the speech.

    Returns:
        The text model's accuracy, precision, recall and AUC on held-out rows. `attrs["summary"]` adds the policies
        and their out-of-fold figures.
    """
    import pandas as pd

    schedule = make_schedule(recipe, method, epochs, learning_rate, batch_size, seed)
    require_range("--budget, a share,", budget, 0, 1)
    inputs, conditions = inputs and parse_inputs(inputs), Conditions(None, asr_latency_ms, poll_ms, model_ms)
    folder, paths = Run(run, keep_untrusted=keep_untrusted), as_paths(files)
    target = DetectorOutput(folder, output, "detector")
    folder.require_ours("training", "cache", "splits.parquet")
    if inputs == "audio" and paths:
        raise TracekitError("Labelled files train the text model, and --inputs audio leaves that out.")
    is_starter = not paths and folder.store.header() is None
    if clean and not is_starter:
        raise TracekitError(
            "Here --clean is only for a run without traces or labelled files. To mix clean text with a run's partials, "
            "give it to `tracekit label --clean`."
        )
    examples = None
    if inputs != "audio" and is_starter:
        examples = from_clean_text(as_paths(clean), keep_punctuation, seed)
    elif inputs != "audio":
        examples = _examples(folder, paths, keep_punctuation)
    view = examples.view if examples else None
    has_speech = any(trace.is_usable for trace in folder.iter_traces())
    evaluation = Evaluation(folder, replace(conditions, view=view)) if has_speech else None
    parts = choose_parts(evaluation, inputs)
    if examples:
        base_folder, name = model_folder(base), str(Path(base).resolve()) if Path(base).is_dir() else base
        if schedule.method != "full" and Path(name) == target.path.resolve():
            raise TracekitError(f"An adapter would replace its own base, {base}. Use --output or --method full.")
        config = new_text_config(
            name, base_folder, recipe, prompt, tuple(answers), method=schedule.method,
            max_tokens=RECIPE_SETTINGS[recipe].max_tokens, keep_punctuation=examples.keep_punctuation,
        )  # fmt: skip
    if is_starter:
        log.info("%s has no traces, so this trains a starter detector from clean text alone.", folder.folder)
    for reason in parts.reasons:
        log.info("%s", reason)

    members: list[Member] = []
    training: dict[str, Any] = {"held_out": {}}
    with folder.lock("detector"), target.writing() as work:
        if evaluation and parts.last_words:
            members.append(train_last_words(evaluation, work / "last-words"))
        if evaluation and parts.audio:
            members.append(train_audio_head(evaluation, speech_encoder_folder(encoder), work / "audio"))
        if examples:
            from tracekit.training.text_member import TextJob, train_text_member

            can_tune = (
                evaluation
                and evaluation.splits.by != "none"
                and evaluation.timeline.count_pauses(evaluation.side != "test")
            )
            text, training = train_text_member(
                TextJob(base_folder, config, examples, schedule),
                evaluation if can_tune else None,
                work / "text",
                folder.training / "checkpoint.safetensors",
                ProbabilityCache(folder.cache),
            )
            members.insert(0, text)
        detector = Detector(
            str(target.path),
            tuple(members),
            combines=True,
            view=view,
            recognizer=evaluation.recognizer if evaluation else None,
            training=training | ({"encoder": encoder} if parts.audio else {}),
            tuned_on=examples.validated_on if examples else Seen(),
        )
        if is_starter:
            detector, tuned = replace(detector, modes={"text": Mode(STARTER_POLICY)}), None
        else:
            detector, tuned = _with_policy(detector, evaluation, budget)
        target.save(detector)
    remove_ours(folder.training, "training")

    rows = {split: row for split, row in training["held_out"].items() if row}
    frame = pd.DataFrame.from_dict(rows, orient="index").rename_axis("split")
    frame.attrs["summary"] = {
        "detector": str(target.path),
        "previous": target.previous,
        **{name: getattr(config, name) if examples else None for name in ("base", "recipe", "method")},
        **training,
        **tuning_summary(detector, tuned),
        "reasons": parts.reasons,
        "starter": is_starter,
        **(evaluation.checks if evaluation else count_checks(folder.iter_traces())),
    }
    return frame


def _examples(run: Run, paths: Sequence[Path], keep_punctuation: bool) -> Examples:
    examples = from_files(paths, keep_punctuation, run) if paths else from_run(run)
    if keep_punctuation and not examples.keep_punctuation:
        raise TracekitError("The dataset has no punctuation. Make it with `tracekit label --keep-punctuation`.")
    if len({row.label for row in examples.rows["train"]}) < 2:
        raise TracekitError("The training rows need both finished and unfinished texts.")
    return examples


def _with_policy(detector: Detector, evaluation: Evaluation | None, budget: float) -> tuple[Detector, Tuned | None]:
    """Tuned on the run if that can be done. If not, the text model alone, with the best threshold for its rows."""
    reason = "the run has no traces."
    if evaluation:
        try:
            tuned = tune_detector(evaluation, detector, budget)
            return tuned.detector, tuned
        except CannotTune as error:
            if "row_threshold" not in detector.training:
                raise
            reason = error.reason
    log.warning("The policy is a threshold with the default waits, and was not tuned: %s", reason)
    modes = {"text": Mode(Policy(detector.training["row_threshold"]))}
    return replace(detector, members=detector.members[:1], combines=False, modes=modes), None
