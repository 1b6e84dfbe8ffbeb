"""A language's words for numbers, learned from how the Unicode CLDR rules spell them."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache, cached_property

from tracekit.spoken.scripts import fold, split_unspaced
from tracekit.text import normalize

Phrase = tuple[str, ...]

# What people say and the rules do not spell.
_COLLOQUIAL = {
    "ar": {"مئة": 100, "مية": 100, "اثنين": 2},
    "de": {"zwo": 2},
    "ja": {"零": 0, "ゼロ": 0},
    "ru": {"нуль": 0},
    "zh": {"幺": 1},
}
_UNSPOKEN_RULES = ("financial", "days", "year")


@cache
def supported_languages() -> frozenset[str]:
    from unicode_rbnf import RbnfEngine

    return frozenset(RbnfEngine.get_supported_languages())


class NumberWords:
    """The phrases from which a language builds its numbers, in every case and gender, with ordinals as cardinals.

    Attributes:
        values: The phrases that are added up: 0 to 99, and larger ones with a name of their own, such as "quinientos".
        scales: The phrases that multiply what stands before them, such as "thousand".
        links: The words that may follow a scale inside a number, such as "and".
    """

    def __init__(self, language: str) -> None:
        self.language = language
        self.values: dict[Phrase, int] = {}
        self.scales: dict[Phrase, int] = {}
        self.links: set[str] = set()
        self.point = "point"  # The word for the decimal separator.
        if language in supported_languages():
            from unicode_rbnf import RbnfEngine

            self._engine = RbnfEngine.for_language(language)
            self._learn()

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        """Every token that can be part of a number."""
        return frozenset(token for phrase in (*self.values, *self.scales) for token in phrase) | self.links

    @cached_property
    def first_tokens(self) -> frozenset[str]:
        """Every token that can begin a number."""
        return frozenset(phrase[0] for phrase in (*self.values, *self.scales))

    @cached_property
    def longest(self) -> int:
        """The most tokens in one phrase."""
        return max(map(len, (*self.values, *self.scales)), default=0)

    def _spellings(self, number: float, kinds: Iterable[str] = ("cardinal", "numbering")) -> list[str]:
        from unicode_rbnf.engine import RbnfError

        prefixes = tuple(f"spellout-{kind}" for kind in kinds)
        names = [
            name
            for name, rules in self._engine.rulesets.items()
            if name.startswith(prefixes) and not rules.is_private and not any(part in name for part in _UNSPOKEN_RULES)
        ]
        spelled: dict[str, str] = {}
        with suppress(RbnfError, ValueError):  # The language has no rule for this number.
            spelled = self._engine.format_number(number, ruleset_names=names).text_by_ruleset
        folded = [fold(normalize(text), self.language) for text in dict.fromkeys(spelled.values())]
        if self.language == "ar":  # The rules give the tens in the nominative, and most speakers use the other case.
            folded = [form for text in folded for form in (text, text.replace("ون", "ين"))]
        return [text.replace("'", "") for text in folded if text and not any(map(str.isdecimal, text))]

    def _learn(self) -> None:
        cardinals = {number: self._spellings(number) for number in range(100)}
        for number, spellings in cardinals.items():
            for text in (*spellings, *self._ordinals(number, spellings)):
                self.values.setdefault(_phrase(text), number)
        for word, number in _COLLOQUIAL.get(self.language, {}).items():
            self.values[_phrase(fold(word, self.language))] = number
        self._learn_links(cardinals)
        for scale in (10**power for power in range(2, 10)):
            for times in (*range(1, 10), 25) if scale > 100 else range(1, 10):
                spellings = self._spellings(times * scale)
                # A hundred can be spelled differently when more follows it, as in "deux cent deux" and "ciento ocho".
                followed = [
                    text
                    for more in ((2, 8) if scale == 100 else ())
                    for text in _without(self._spellings(times * scale + more), ends=cardinals[more])
                ]
                for text in (*spellings, *self._ordinals(times * scale, spellings), *followed):
                    unlinked = _without([text], ends=self.links) if text in followed else []
                    self._learn_multiple(next(iter(unlinked), text), times, scale, cardinals[times])
        self.values = {self._with_links_apart(phrase): value for phrase, value in self.values.items()}
        points = _without(_without(self._spellings(7.5), starts=cardinals[7]), ends=cardinals[5])
        self.point = next((word for word in points if " " not in word), self.point)

    def _learn_links(self, cardinals: dict[int, list[str]]) -> None:
        """Learn "and" from "one hundred and two", and the forms that the teens only have after a hundred."""
        for scale in (100, 1000):
            wholes = [_phrase(text) for text in self._spellings(scale)]
            for phrase in map(_phrase, _without(self._spellings(scale + 2), ends=cardinals[2])):
                if phrase[:-1] in wholes and phrase not in wholes:
                    self.links.add(phrase[-1])
        for teen in range(10, 20):
            for text in _without(self._spellings(100 + teen), starts=self._spellings(100)):
                if " " not in text and not text.startswith(tuple(self.links)):
                    self.values.setdefault(_phrase(text), teen)

    def _with_links_apart(self, phrase: Phrase) -> Phrase:
        """Arabic and Hebrew write their "and" as a prefix of the next word."""
        tokens: list[str] = []
        for token in phrase:
            tokens += (token[0], token[1:]) if token[0] in self.links and (token[1:],) in self.values else (token,)
        return tuple(tokens)

    def _ordinals(self, number: int, cardinals: list[str]) -> list[str]:
        """An ordinal that is a prefix and the cardinal, as 第三 is, keeps that prefix when it is written in digits."""
        return [text for text in self._spellings(number, ["ordinal"]) if not text.endswith(tuple(cardinals))]

    def _learn_multiple(self, text: str, times: int, scale: int, multipliers: list[str]) -> None:
        """Learn "thousand" from "two thousand", or else the whole of a phrase that has no such parts."""
        smaller = tuple("".join(phrase) for phrase, value in self.scales.items() if value < scale)
        if "".join(_phrase(text)).endswith(smaller):  # "Ten thousand" is no scale of its own.
            return
        if names := _without([text], starts=multipliers):
            self.scales.setdefault(_phrase(min(names, key=len)), scale)
        elif times < 10:
            self.values.setdefault(_phrase(text), times * scale)


def _phrase(text: str) -> Phrase:
    return tuple(str(token) for word in text.split() for token in split_unspaced(word))


def _without(texts: Iterable[str], starts: Iterable[str] = ("",), ends: Iterable[str] = ("",)) -> list[str]:
    """What is left of each text that has one of those starts and one of those ends, if anything is."""
    return [
        rest
        for text in texts
        for start in starts
        for end in ends
        if text.startswith(start) and text.endswith(end) and (rest := text[len(start) : len(text) - len(end)].strip())
    ]


number_words = cache(NumberWords)
