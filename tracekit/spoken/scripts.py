"""What depends on a text's script: letters that sound alike, word breaks without spaces, and a likely language."""

import unicodedata
from collections.abc import Callable
from functools import cache

import regex

from tracekit.spoken.tokens import as_words
from tracekit.text import UNSPACED, normalize, split_words

_UNSPACED_RUN = regex.compile(rf"((?:(?=[{UNSPACED}])\X)+)")
_HAN = regex.compile(r"\p{Han}")
# Japanese comes before Chinese, as it also uses Han characters.
_LANGUAGE_OF_SCRIPT = {
    **{"Hiragana": "ja", "Katakana": "ja", "Hangul": "ko", "Han": "zh", "Thai": "th", "Lao": "lo", "Khmer": "km"},
    **{"Myanmar": "my", "Cyrillic": "ru", "Greek": "el", "Arabic": "ar", "Hebrew": "he", "Devanagari": "hi"},
}
_SCRIPTS = [(regex.compile(rf"\p{{{script}}}"), language) for script, language in _LANGUAGE_OF_SCRIPT.items()]

# Marks that writers add or leave out as they like: Arabic and Hebrew vowels, the Arabic stretch, the Devanagari nukta,
# and the dot that case folding leaves of a Turkish İ.
_OPTIONAL_MARKS = regex.compile(r"[\u064b-\u065f\u0670\u0640\u0591-\u05bd\u05bf-\u05c2\u093c]|(?<=i)\u0307")
_SAME_LETTERS = str.maketrans("ıёأإآٱىیةکँ著妳şţ", "iеااااييهكं着你șț")
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})
_HIRAGANA = {katakana: katakana - 0x60 for katakana in range(ord("ァ"), ord("ヶ") + 1)}
# In these languages an acute, grave or circumflex accent marks stress, or tells apart words that sound nearly alike.
_STRESS_ACCENTS = dict.fromkeys(
    ("ca", "el", "es", "fr", "gl", "it", "nl", "pt", "ru", "tr", "uk"), "\u0300\u0301\u0302"
)
_DROPPED_ACCENTS = {
    language: dict.fromkeys(map(ord, accents))
    for language, accents in (_STRESS_ACCENTS | {"en": "\u0300\u0301\u0302\u0303\u0308\u0327"}).items()
}


def likely_language(text: str) -> str:
    """The most spoken language that is written in the text's script. For the Latin script that is English."""
    return "en" if text.isascii() else next((language for script, language in _SCRIPTS if script.search(text)), "en")


@cache
def _to_simplified() -> Callable[[str], str]:
    from opencc import OpenCC

    return OpenCC("t2s").convert


def fold(text: str, language: str) -> str:
    """The text in lower case, with one spelling for the letters that sound alike. Its punctuation stays."""
    text = normalize(text, keep_punctuation=True)
    if text.isascii():
        return text
    if language != "ja" and _HAN.search(text):
        text = _to_simplified()(text)
    text = _OPTIONAL_MARKS.sub("", text).translate(_SAME_LETTERS)
    if language == "de":
        text = text.translate(_UMLAUTS)
    if accents := _DROPPED_ACCENTS.get(language):
        text = unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).translate(accents))
    # NFKC splits the Thai and Lao vowel "am" in two, and the dictionaries of word breaks only know it whole.
    return text.replace("\u0e4d\u0e32", "\u0e33").replace("\u0ecd\u0eb2", "\u0eb3")


def split_unspaced(word: str) -> list[str]:
    """The tokens of folded text without spaces. In an unspaced script they are graphemes, grouped into words by ICU.

    Comparing graphemes, and not whole words, keeps one misheard character from changing the words around it.
    """
    if word.isascii():
        return [word]
    tokens: list[str] = []
    for index, run in enumerate(_UNSPACED_RUN.split(word)):
        if index % 2:
            from icu4py.breakers import WordBreaker

            for found in WordBreaker(run, "und"):
                tokens += as_words(split_words(found.translate(_HIRAGANA)))
        elif run:
            tokens.append(run)
    return tokens
