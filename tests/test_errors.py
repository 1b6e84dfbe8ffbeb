import inspect
import pickle

import pytest

import tracekit
from tracekit import TracekitError
from tracekit.errors import one_line


def test_python_is_told_its_argument_and_the_command_line_only_the_flag(tmp_path, cli):
    with pytest.raises(TracekitError) as raised:
        tracekit.import_logs("log.csv", run=tmp_path / "run", split_at_ms=5)
    assert (
        str(raised.value) == "--split-at-ms must be at least 200; not 5. (In Python, --split-at-ms is `split_at_ms`.)"
    )
    assert cli("import", "log.csv", "--split-at-ms", 5, code=1).stderr == f"{raised.value.message}\n"


def test_flags_that_python_spells_in_another_way():
    error = TracekitError("Add --no-cache, or --column a=b or --column c=d.")
    assert str(error).endswith("(In Python, --no-cache is `cache=False`, --column is `columns`.)")
    assert "cache" in inspect.signature(tracekit.score).parameters
    assert "columns" in inspect.signature(tracekit.replay).parameters


def test_dashes_in_a_path_are_no_flag():
    message = "No audio at models--openai--whisper/a.wav or --old/b.wav."
    assert str(TracekitError(message)) == message


def test_a_wrapped_or_pickled_error_names_its_argument_once():
    inner = pickle.loads(pickle.dumps(TracekitError("Lower --step-ms.")))
    assert (
        str(TracekitError(f"a.wav: {one_line(inner)}"))
        == "a.wav: Lower --step-ms. (In Python, --step-ms is `step_ms`.)"
    )
