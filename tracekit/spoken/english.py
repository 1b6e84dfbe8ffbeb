"""English contractions, variant spellings and ways to read out digits."""

import re
from collections.abc import Sequence

from tracekit.spoken.tokens import Joined, as_words

_PRONOUNS = ("i", "you", "he", "she", "it", "we", "they", "that", "there", "here", "who", "what", "where", "how")
_VERBS = ("do", "does", "did", "is", "are", "was", "were", "has", "have", "had", "would", "could", "should", "must")
_ENDINGS = {"n't": "not", "'ll": "will", "'re": "are", "'ve": "have", "'m": "am", "'d": "would", "'s": "s"}
_SAME_AS = {
    **{f"{pronoun}{ending}": f"{pronoun} is" for pronoun in _PRONOUNS[2:] for ending in ("'s", "s")},
    **{f"{verb}nt": f"{verb} not" for verb in _VERBS},
    **{f"{start}one": f"{start} one" for start in ("some", "any", "every", "no")},
    **dict.fromkeys(("can't", "cant", "cannot"), "can not"),
    **dict.fromkeys(("won't", "wont"), "will not"),
    **dict.fromkeys(("let's", "lets"), "let us"),
    **{"shan't": "shall not", "im": "i am", "ive": "i have", "youre": "you are", "theyre": "they are"},
    **{"gonna": "going to", "wanna": "want to", "gotta": "got to", "kinda": "kind of", "sorta": "sort of"},
    **{"gimme": "give me", "lemme": "let me", "dunno": "do not know", "alright": "all right", "okay": "ok"},
    **{"mr": "mister", "mrs": "missus", "dr": "doctor", "vs": "versus", "etc": "et cetera", "etcetera": "et cetera"},
    **{"til": "till", "thru": "through", "grey": "gray", "cheque": "check", "tyre": "tire", "programme": "program"},
    **{"oh": "zero", "nought": "zero", "umm": "um", "uhm": "um", "uhh": "uh", "hm": "hmm", "mhm": "mm hmm"},
}
# These apply to both texts, so they do no harm where they change a word that has only one spelling.
_BRITISH_AND_AMERICAN = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=...)our(?=s?$|ite|ed$|ing$|ful|hood|able)", "or"),
        (r"(?<=..[iy])z(?=e[sdr]?$|ing$|ations?$)", "s"),
        (r"(?<=..[tb])re(?=s?$)", "er"),
        (r"(?<=...e)ll(?=ed$|ing$|ers?$)", "l"),
        (r"(?<=..log)ue(?=s?$)", ""),
        (r"(?<=(?:lic|def|off)en)c(?=es?$)", "s"),
        (r"^(twen|thir|for|fif|six|seven|eigh|nine)ties$", r"\1ty s"),
    )
]
_REPEATS = {"double": 2, "triple": 3, "treble": 3}
_CONTRACTED_LIKE = {"has": "is", "had": "would"}  # "It's" and "I'd" do not show which verb they stand for.
CONTEXT_WORDS = frozenset((*_REPEATS, *_CONTRACTED_LIKE, "o", "$", "£"))  # The words that `read_in_context` changes.


def respell(word: str) -> list[str]:
    """The tokens of one English word, in the spelling that its variants share."""
    if word in _SAME_AS:
        return as_words(_SAME_AS[word].split())
    for ending, meaning in _ENDINGS.items() if "'" in word else ():
        if word.endswith(ending) and word != ending:
            return [*respell(word.removesuffix(ending)), Joined(meaning)]
    word = word.replace("'", "")
    for pattern, replacement in _BRITISH_AND_AMERICAN:
        word = pattern.sub(replacement, word)
    return as_words(word.split())


def read_in_context(tokens: Sequence[str]) -> list[str]:
    """Rewrite the words whose neighbours tell their meaning, as in "double 5" and "4 o 8". Numbers must be digits."""
    read = list(tokens)
    for index in reversed([index for index, token in enumerate(tokens) if token in CONTEXT_WORDS]):
        token, before, after = read[index], read[index - 1] if index else "", "".join(read[index + 1 : index + 2])
        if token in _REPEATS and len(after) == 1:
            read[index : index + 1] = as_words([str(after)] * (_REPEATS[token] - 1))
        elif token in _CONTRACTED_LIKE and before in _PRONOUNS:
            read[index] = type(token)(_CONTRACTED_LIKE[token])
        elif token in ("$", "£") and before == "a":
            read[index - 1] = "1"
        elif token == "o" and after != "clock" and (before.isdecimal() or after.isdecimal()):
            read[index] = "0"
    return read
