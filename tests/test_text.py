import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracekit import Message
from tracekit.models.prompts import agent_line
from tracekit.recognizers.local_agreement import LocalAgreement
from tracekit.text import ends_sentence, is_looping, normalize, word_ends, words


@pytest.mark.parametrize(
    ("raw", "said"),
    [
        ("Um, I DON’T know... 'really'!", ["um", "i", "don't", "know", "really"]),
        ("twenty-five, or 1,000?", ["twenty", "five", "or", "1000"]),
        ("Ёлка — «ЗЕЛЁНАЯ».", ["ёлка", "зелёная"]),
        ("\u200fهل ستمطرُ اليوم ؟", ["هل", "ستمطرُ", "اليوم"]),
        ("你好，我是ＡＢ。", ["你", "好", "我", "是", "ab"]),
        ("น้ำดี", ["น้ํ", "า", "ดี"]),
        ("...", []),
    ],
)
def test_words(raw, said):
    assert words(raw) == said


def test_a_chinese_comma_leaves_no_trace():
    assert normalize("你好，我是") == normalize("你好我是") == "你好我是"


@given(st.text(st.sampled_from("aB é'’.,-1 你。ُسß\u200d\n")))
def test_normalising_twice_changes_nothing_and_leaves_no_punctuation(raw):
    once = normalize(raw)
    assert normalize(once) == once
    assert all(c == "'" or not unicodedata.category(c).startswith("P") for c in once)


@given(st.text(st.characters(max_codepoint=127)))
def test_the_ascii_shortcut_agrees_with_the_general_rule(raw):
    assert normalize(raw) == normalize(raw + "\u200b")


def test_cuts_fall_between_words():
    assert ["Well - no, 好。"[:end] for end in word_ends("Well - no, 好。")] == [
        "Well -",
        "Well - no,",
        "Well - no, 好。",
    ]


@pytest.mark.parametrize(
    ("text", "loops"),
    [("no no no no", False), ("it is 4 0 0 0 0 0 0 1 2 3 4", False), ("so " + "I think " * 7, True), ("ha" * 20, True)],
)
def test_loops(text, loops):
    assert is_looping(words(text)) == loops


@pytest.mark.parametrize(
    ("raw", "ends"),
    [
        ("Yes.", True),
        ('"Why?" ', True),
        ("好。", True),
        ("لماذا؟", True),
        ("and...", False),
        ("and…", False),
        ("and,", False),
    ],
)
def test_sentence_ends(raw, ends):
    assert ends_sentence(raw) == ends


def test_stable_text_is_what_two_emissions_agree_on():
    agreement = LocalAgreement()
    emissions = ["Book", "Book a", "Look a table", "Look a table for", "Look a table for two."]
    assert [agreement.update(text) for text in emissions] == ["", "Book", "Book", "Book a table", "Book a table for"]


@given(st.lists(st.lists(st.sampled_from(["a", "b,", "ab", "好", "."]), max_size=6).map(" ".join), max_size=8))
def test_stable_text_is_never_taken_back(emissions):
    agreement, before = LocalAgreement(), ""
    for text in emissions:
        now = agreement.update(text)
        assert now.startswith(before)
        before = now


def test_the_agents_line_is_the_last_that_is_not_the_users():
    assert agent_line([Message("Agent", "Milk?\n"), Message(" User", "Yes"), Message("system", "Be brief")]) == "Milk?"
