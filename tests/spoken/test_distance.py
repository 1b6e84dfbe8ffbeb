import random
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from icu4py.messageformat import MessageFormat
from rapidfuzz.distance import Levenshtein

from made_up import SENTENCES
from tracekit.spoken import count_words, distance, form, lag, next_word, spoken_form, word_errors
from tracekit.spoken.alignment import STRETCH_WORDS
from tracekit.text import words

# The languages whose numbers docs/labels.md promises.
NUMBER_LANGUAGES = (
    "af am ar az be bg bs ca cy da de el en es et fa fi fr he hi hu hy id is it ja kk km ko lb lo mk ms my ne nl nn no "
    "pl pt ru sk sq su sv ta th tr uk yue zh"
)


def gap(partial, final, language=None):
    return distance(spoken_form(partial, language), spoken_form(final, language))


def errors(first, second, language=None):
    return word_errors(spoken_form(first, language), spoken_form(second, language))


@pytest.mark.parametrize(
    "spellings",
    [
        "Room 1408. | room one four zero eight | room fourteen oh eight | room one thousand four hundred and eight",
        "room 1408 | room 14-08 | room one four o eight",
        "(415) 555-2200 | 415.555.2200 | four one five triple five double two double oh | 4155552200",
        "+1 800 123 | plus one eight hundred one two three | 1-800-123",
        "March 21st, 1984 | March twenty-first nineteen eighty-four | march 21 1984",
        "the 2nd of May 2005 | the second of May two thousand and five | the second of may twenty oh five",
        "in the 1980s | in the nineteen eighties | in the 1980's",
        "$5.50 | five dollars and fifty cents | five dollars fifty | 5 dollars 50 cents",
        "$20.00 | twenty dollars | $20 | 20$",
        "$0.75 | seventy-five cents",
        "£1,200 | twelve hundred pounds | a thousand two hundred pounds",
        "$2.5 million | two point five million dollars",
        "25,000,000 | 25 million | twenty five million",
        "at 7:30 p.m. | at seven thirty PM | at 7.30pm | at 730 pm",
        "at 9:05 | at nine oh five",
        "at 5:00 | at five o'clock",
        "at 5:00 a.m. I am up | at five am I'm up",
        "3.14 | three point one four | three point fourteen",
        "up 15% | up fifteen percent | up 15 per cent",
        "-4° | minus four degrees",
        "200 300 | two hundred three hundred | two hundred, three hundred",
        "gate B12 | gate b twelve | gate B-12",
        "jo@example.com | jo at example dot com",
        "R&D | r and d",
        "I can't, it's late and we'll go | I cannot it is late and we will go | i cant its late and we'll go",
        "It's been fun, I'd say | it has been fun I would say",
        "I'm gonna call Dr. Lee | I am going to call doctor Lee",
        "OK, e-mail the check-in | okay email the checkin | O.K. e mail the check in",
        "someone has an ice cream | some one has an icecream",
        "W-O-O-D | WOOD | w double o d | WO-OD",
        "my favourite colour, organised at the café centre | my favorite color organized at the cafe center",
        "Open it. | Open it. (door creaking) | [MUSIC] Open [noise 0:02] it *coughs*",
        "Open it. | ♪ open <unk> it ♪ | Open it [back",
        "$1 or $3.05 | a dollar or three dollars and five cents",
        "Ann's book | Anns book",
        "涨了50% | 涨了百分之五十",
        "Ещё всё идёт, 25 рублей | еще все идет двадцать пять рублей",
        "İzmir ile Isparta | izmir ile ısparta",
        "أَهْلًا إلى المدرسة ٢٥ | اهلا الي المدرسه خمسة وعشرين",
        "心裡覺得有點淒涼 | 心里觉得有点凄凉 | 心 里 觉 得 有 点 凄 凉",
        "二零二五年三月第十二天 | 2025年3月第12天",
        "幺三八零零 | 13800",
        "コーヒーを三杯 | こーひーを3杯",
        "ยี่สิบเอ็ดบาท | 21 บาท | ๒๑ บาท",
        "de: am 3. Mai um 1984,5 Straße | am dritten Mai um neunzehnhundertvierundachtzig Komma fünf Strasse",
        "fr: le 1er à 97 %, 20 € | le premier a quatre-vingt-dix-sept pour cent vingt euros",
        "es: ¿Qué? 531 dólares, 10% | que quinientas treinta y una dolares diez por ciento",
        "ru: 5-го мая с 2 друзьями | пятого мая с двумя друзьями",
    ],
)
def test_the_same_speech_is_at_distance_0_however_it_is_written(spellings):
    language, spellings = (spellings[:2], spellings[4:]) if spellings[2:4] == ": " else (None, spellings)
    first, *others = spellings.split(" | ")
    for other in others:
        assert (gap(first, other, language), gap(other, first, language), errors(first, other, language)) == (0, 0, 0)


@pytest.mark.parametrize(
    ("partial", "final", "expected"),
    [
        ("May I have a 20 ounce?", "may i have a twenty ounce espresso", 1),
        ("4", "4071882635", 9),
        ("40718826", "407-188-2635", 2),
        ("It's 417.", "It's 417-2963.", 4),
        ("call", "call (415) 555", 6),
        ("room", "Room 1408.", 4),
        ("room one four", "Room 1408.", 2),
        ("I need five", "I need five thousand dollars", 2),
        ("I need", "I need a million", 2),
        ("it is three", "it is three point one four", 3),
        ("it costs five dollars", "it costs five dollars and fifty cents", 3),
        ("meet at", "meet at 5:00", 1),
        ("thanks", "thanks, I'm done", 2),
        ("thanks", "thanks, I am done", 3),
        ("send an e-mail", "send an email to Ann", 2),
        ("PITTS", "P-I-T-T-S-B-U-R-G-H", 5),
        ("fifteen", "fifty", 1),
        ("ten five", "fifteen", 1),
        ("мой", "мои", 1),
        ("ฉันชอบ", "ฉันชอบกินข้าว", 2),
        ("我们明天", "我们明天下午开会", 2),
        ("电话是", "电话是一三八零零", 5),
    ],
)
def test_distance_counts_spoken_words(partial, final, expected):
    assert gap(partial, final) == expected


@pytest.mark.parametrize("language", NUMBER_LANGUAGES.split())
def test_numbers_as_icu_spells_them_equal_their_digits(language):
    spell, rng = MessageFormat("{n,spellout}", language), random.Random(0)
    for number in [*range(0, 130, 7), *(rng.randrange(10**digits) for digits in (3, 4, 6, 7) for _ in range(8))]:
        assert spoken_form(spell.format({"n": number}), language) == list(str(number)), spell.format({"n": number})


def test_a_language_without_number_rules_keeps_its_words():
    assert spoken_form("Ẹ káàárọ̀, ten 12", "yo") == ["ẹ", "káàárọ̀", "ten", "1", "2"]
    assert spoken_form("ten", "multi") == spoken_form("ten", "en-GB") == ["1", "0"]


def test_a_partial_that_lacks_two_spelled_words_stays_within_two():
    for sentence in SENTENCES:
        said = words(sentence)
        if not any(map(str.isdecimal, sentence)):
            assert gap(" ".join(said[:-2]), sentence) <= 2, sentence


plain = st.lists(st.sampled_from(["cat", "dog", "bird", "fish"]), max_size=STRETCH_WORDS)


@given(plain, plain)
def test_in_a_short_turn_of_plain_words_it_is_the_edit_distance(said, final):
    assert distance(said, final) == word_errors(said, final) == Levenshtein.distance(said, final)


@given(st.text("a1 .,:$%-+'([<*)]好ำ\u0301\ue000İ", max_size=20) | st.text(max_size=20), st.sampled_from([None, "de"]))
def test_any_text_has_a_form_and_equals_itself(raw, language):
    said = spoken_form(raw, language)
    assert all(said)
    assert (distance(said, said), distance([], said)) == (0, count_words(said))


def long_turn(length, seed=0):
    return [f"word{letters}" for letters in random.Random(seed).choices("abcdefghijklmnopqrstuvwxyz", k=length)]


@pytest.mark.parametrize("length", [30, 100, 2000])
def test_only_the_last_stretch_of_a_long_turn_counts(length):
    final = long_turn(length)
    said = ["so", "um", *final[5:10], "wrong", "again", *final[11:]]
    assert [tuple(lag(said[: len(said) - cut], final)) for cut in (0, 2, 5)] == [(0, 0), (2, 0), (5, 0)]
    assert lag([*said[:-8], "x", "y", "z", *said[-5:]], final) == (0, 3)
    assert word_errors(said, final) == 7
    assert next_word(said[:-5], final) == final[-5]


@given(st.integers(3, 120), st.integers(0, 60), st.sets(st.integers(0, 119), max_size=3))
def test_a_repeated_phrase_does_not_make_an_early_partial_look_done(length, between, wrong):
    phrase = long_turn(length)
    said = ["misheard" if index in wrong else word for index, word in enumerate(phrase)]
    assert distance(said, phrase + long_turn(between, 1) + phrase) >= length + between


def test_a_partial_that_skipped_a_phrase_long_ago_is_done():
    final = long_turn(600)
    assert distance(final[:100] + final[300:], final) == distance(final, final[:100] + final[300:]) == 0


@pytest.mark.parametrize("phrases", [SENTENCES, ["一共一百二十五块", "我们明天下午开会", "三千零八"]])
def test_reading_in_chunks_changes_no_token(phrases, monkeypatch):
    rng = random.Random(0)
    text = " ".join(rng.choice([rng.choice(phrases), "a hundred and five", "it has"]) for _ in range(600))
    in_chunks = spoken_form(text)
    monkeypatch.setattr(form, "CHUNK_CHARS", len(text))
    assert in_chunks == spoken_form(text + " ")  # The space keeps the first result from being reused.


def test_next_word_survives_a_respelling():
    assert next_word(words("i scream is"), words("i scream is good")) == "good"
    assert next_word(words("eye want a"), words("i want a cab")) == "cab"
    assert next_word(words("a b c d e f"), words("a b")) is None


def test_serving_loads_none_of_it_and_english_needs_no_dictionary():
    script = """
import sys
import tracekit.live.endpointer
assert "tracekit.spoken" not in sys.modules
from tracekit.spoken import spoken_form
assert spoken_form("ten") == ["1", "0"]
assert not {"icu4py", "opencc"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_docs_give_the_right_distances_and_languages():
    page = (Path(__file__).parents[2] / "docs/labels.md").read_text(encoding="utf-8")
    examples = re.findall(r"^\| [^|]+\. \| ([^|]+) \| ([^|]+) \| (\d) \|$", page, re.MULTILINE)
    assert len(examples) == 8
    assert [gap(partial, final) for partial, final, _ in examples] == [int(number) for *_, number in examples]
    assert f"| {NUMBER_LANGUAGES} |" in page
