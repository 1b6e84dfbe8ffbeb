import subprocess
import sys

import pytest

import tracekit
from tracekit import TracekitError
from tracekit.languages import language_code
from tracekit.recognizers.whisper.model_files import whisper_language
from ways_in import make_corpus, traces, write_jsonl


@pytest.mark.parametrize(
    "code, spellings",
    [
        ("en", ["en-US", "EN", "en_us", "en US", "eng", "eng_Latn", "English", "English (US)", "english_us"]),
        ("sv", ["Swedish", "svenska", "swe", "sv-SE"]),
        ("zh", ["cmn", "cmn-Hans-CN", "zho", "chi", "Mandarin", "Chinese (China)", "中文"]),
        ("yue", ["yue", "Cantonese"]),
        ("nan", ["Min Nan Chinese"]),
        ("multi", ["multi"]),
        (None, [None, "", " ", "und"]),
    ],
)
def test_spellings_of_a_language(code, spellings):
    assert {spelling: language_code(spelling) for spelling in spellings} == dict.fromkeys(spellings, code)


def test_every_language_of_whisper_is_found_by_its_code_and_by_its_name():
    from transformers.models.whisper.tokenization_whisper import LANGUAGES

    for code, name in LANGUAGES.items():
        assert language_code(code) == code
        assert whisper_language(language_code(name), True, len) == code
    others = {"jav": "jw", "nob": "no", "nb-NO": "no", "tgl": "tl", "Filipino": "tl", "iw": "he"}
    assert {name: whisper_language(language_code(name), True, len) for name in others} == others
    with pytest.raises(TracekitError, match="no language 'sv'"):
        whisper_language("sv", False, len)


def test_two_letter_codes_load_no_tables():
    script = "import sys; from tracekit.languages import language_code as f; f('en-US'); print(*sys.modules)"
    assert "langcodes" not in subprocess.check_output([sys.executable, "-c", script], text=True)


def test_real_whisper_takes_names_and_three_letter_codes(tmp_path):
    corpus = make_corpus(tmp_path / "calls", 1, first=2)
    names = ["eng", "Javanese", "Cantonese", "Klingon"]
    write_jsonl(corpus / "metadata.jsonl", [{"file_name": "turn-02.opus", "id": n, "language": n} for n in names])
    summary = tracekit.replay(corpus, run=tmp_path / "run", step_ms=10_000, workers=1).attrs["summary"]
    assert list(summary["failed"]) == ["Klingon"] and "no language 'tlh'" in summary["failed"]["Klingon"]
    found = traces(tmp_path / "run")
    assert [found[name].language for name in names[:3]] == ["en", "jv", "yue"]
    assert "yes" in found["eng"].final.lower()
