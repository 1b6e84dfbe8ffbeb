"""No policy and no combiner learns from the turns that it is measured on."""

import numpy as np
import pandas as pd
import pytest

import tracekit
from made_up import SENTENCES, conversations, oracle, turn, write_run
from tracekit.scoring.tuning import FOLDS

FUSION = "word-count+punctuation"


def spoiled(trace):
    """The turn with as many pauses, but with other lengths, and with texts that look finished only in the pauses."""
    speech = [(3000 * number, 3000 * number + 150) for number in range(len(trace.speech))]
    partials = {start + 100: SENTENCES[number] for number, (start, _) in enumerate(speech)}
    partials[speech[-1][0] + 100] = "and"
    return turn(trace.id, partials, "and", speech, speaker=trace.speaker, language=trace.language)


def score_with(folder, traces, changed_ids):
    run = write_run(folder, [spoiled(trace) if trace.id in changed_ids else trace for trace in traces])
    detectors = tracekit.score([oracle, FUSION], run=run, keep_untrusted=True).attrs["summary"]["detectors"]
    return run, detectors


def learned(run, detectors):
    """The shown policies, the best thresholds, and what `tune` saves of the fusion."""
    policies = {name: [each["policy"] for each in result["budgets"].values()] for name, result in detectors.items()}
    modes = tracekit.tune(FUSION, run=run, output=run / "fusion", keep_untrusted=True).attrs["summary"]["modes"]
    thresholds = [result["most_right"]["threshold"] for result in detectors.values()]
    return policies | {"thresholds": thresholds, "combiner": modes["text"]["combiner"]}


def test_test_turns_move_neither_the_shown_policy_nor_a_fusions_fit(tmp_path):
    traces = conversations(400, speakers=30)
    run, detectors = score_with(tmp_path / "plain", traces, ())
    before, splits = learned(run, detectors), pd.read_parquet(run / "splits.parquet")
    test = set(splits.id[splits.split == "test"])
    assert learned(*score_with(tmp_path / "test", traces, test)) == before

    # The same change to other turns moves all of it, so a leak would have shown.
    after = learned(*score_with(tmp_path / "other", traces, set(splits.id[splits.split == "validation"])))
    assert [name for name in ("oracle", FUSION, "timer", "thresholds", "combiner") if after[name] == before[name]] == []


def test_test_turns_do_not_move_the_probabilities_of_a_fusion(tmp_path):
    traces = conversations(400, speakers=30)
    run = score_with(tmp_path / "plain", traces, ())[0]
    splits = pd.read_parquet(run / "splits.parquet")
    changed = list(splits.id[splits.split == "test"][::2])
    before, after = (
        pd.read_parquet(each / "scores/probabilities.parquet").query(f"detector == '{FUSION}' and id not in {changed}")
        for each in (run, score_with(tmp_path / "changed", traces, changed)[0])
    )
    assert before.probability.nunique() > 50
    np.testing.assert_array_equal(before.probability, after.probability)


@pytest.mark.parametrize("speaker", ["s0", "s3"])
def test_a_folds_turns_do_not_move_the_policy_that_is_applied_to_it(tmp_path, speaker):
    # Each speaker is a fold. Half of one speaker's turns are changed, and the other half shows that fold's policy.
    traces = conversations(400, speakers=FOLDS)
    own = [trace.id for trace in traces if trace.speaker == speaker]
    before, after = (
        pd.read_parquet(score_with(tmp_path / name, traces, changed)[0] / "scores/turns.parquet")
        .query("mode in ('0.05', '0.1')")
        .set_index(["detector", "mode", "id"])
        .time_ms
        for name, changed in (("plain", ()), ("changed", set(own[::2])))
    )
    moved = (before != after).rename("moved").reset_index()
    assert not moved[moved.id.isin(own[1::2])].moved.any()
    assert moved[~moved.id.isin(own)].groupby("detector").moved.any().all()
