"""Random numbers, dates, addresses and spellings, written in the ways that recognizers write them.

The marks in the results are those that `make.py` describes.
"""

import random
import re
from itertools import accumulate
from pathlib import Path
from string import ascii_uppercase, digits

from num2words import num2words

_LISTS = (line.split(": ", 1) for line in Path(__file__).with_name("words.txt").read_text("utf-8").splitlines())
WORDS = {name: [word.strip() for word in words.split(";")] for name, words in _LISTS}


def pick(name: str) -> str:
    return random.choice(WORDS[name])


def in_words(number: int, kind: str = "cardinal") -> str:
    """A number in words. It might have ended after "twenty" or "hundred"."""
    words = num2words(number, to=kind).replace(",", "").replace("-", " ")
    return re.sub(r"(ty|hundred|thousand) ", r"\1 ~ ", words) if kind != "ordinal" else words


def number(low: int, high: int) -> str:
    value = random.randint(low, high)
    return random.choice([str(value), in_words(value)])


def random_digits(count: int) -> str:
    return "".join(random.choices(digits, k=count))


def read_out(groups: list[str], cuts: set[int]) -> str:
    """Groups of digits in one of several styles. They are unfinished after each number of digits in `cuts`."""
    style = random.choice(["groups", "groups", "groups", "run", "single", "words", "words", "words"])
    zero, text, said = random.choice(["zero", "oh"]), "", "".join(groups)
    ends = set(accumulate(map(len, groups)))
    for count, digit in enumerate(said, 1):
        text += digit if style != "words" else num2words(int(digit)).replace("zero", zero)
        if count < len(said):
            has_space = style in ("single", "words") or (style == "groups" and count in ends)
            text += (" " if count in cuts else " ~ ") if has_space else "+" * (count in cuts)
    if style == "words" and random.random() < 0.25:
        text = re.sub(r"\b(\w+) (~ )?\1\b", r"double \1", text, count=1)
    return text


def of_known_length(groups: list[str], unclear: int = 0) -> str:
    """Cut after each group, and at two other places. After `unclear` digits it might be a whole number too."""
    *ends, length = accumulate(map(len, groups))
    return read_out(groups, {*ends, random.randrange(1, length), length - random.randint(1, 2)} - {unclear})


def phone() -> str:
    if random.random() < 0.2:
        start = random.choice([["07700", "900"], ["07" + random_digits(3), random_digits(3)], ["020", "7946"]])
        return of_known_length([*start, random_digits(11 - len("".join(start)))])
    area, exchange = (str(random.randint(201, 989)) for _ in range(2))
    return of_known_length([area, random.choice(["555", exchange]), random_digits(4)])


def card() -> str:
    groups = [random.choice("45") + random_digits(3), *(random_digits(4) for _ in range(3))]
    return of_known_length(random.choice([groups, groups, groups, [groups[0], *groups[1:2] * 3]]), unclear=15)


def reference() -> str:
    """Nobody knows how long it is, so only its very start is plainly unfinished."""
    letters = " ".join(random.choices(ascii_uppercase, k=random.choice([0, 0, 1, 2])))
    return f"{letters} {read_out([random_digits(3), random_digits(random.randint(3, 5))], {1, 2})}"


def money() -> str:
    amount = random.choice([random.randint(2, 99), 10 * random.randint(10, 99), 50 * random.randint(20, 190)])
    unit, cents = random.choice(["dollars", "dollars", "pounds", "euros"]), random.randint(11, 99)
    with_cents = f"{in_words(amount)} ~ dollars / and {in_words(cents).replace(' ~', '')} cents"
    return random.choice(
        [f"${amount}", f"${amount}.{cents}", f"{amount} ~ {unit}", f"{in_words(amount)} ~ {unit}", with_cents]
    )


def date() -> str:
    day, month = random.randint(1, 30), pick("month")
    ordinal = random.choice([in_words(day, "ordinal"), in_words(day, "ordinal_num")])
    return random.choice(
        [f"{month} {ordinal}", f"{month} the {ordinal}", f"{month} {day}", f"the {ordinal} ~ of {month}"]
    )


def year() -> str:
    value = random.randint(1941, 2019)
    return random.choice([str(value), in_words(value, "year")])


def time() -> str:
    hour, minutes = number(1, 12), random.choice([15, 20, 30, 45])
    forms = [f"{hour} ~ {ending}" for ending in ("o'clock", "a.m.", "PM", "in the morning", "in the evening")]
    forms += [f"{start} {hour}" for start in ("half past", "quarter past", "a quarter to", "ten ~ to")]
    clock = f"{hour}:{minutes}" if hour.isdigit() else f"{hour} ~ {in_words(minutes)}"
    return random.choice([*forms, hour, clock, clock, clock, f"{clock} / PM"])


def street() -> str:
    house = random.choice([number(1, 99), str(random.randint(100, 9999)), f"{number(1, 19)} {number(11, 99)}"])
    return f"{house.replace(' ~', '')} {pick('road')} {pick('road type')}"


def postcode() -> str:
    area, unit = (random.choices("BCDEHLMNRSTW", k=count) for count in (random.randint(1, 2), 2))
    district, sector = random.randint(1, 19), random.randint(1, 9)
    spoken = " ".join([*area, in_words(district), in_words(sector), *unit])
    return random.choice([f"{''.join(area)}{district} {sector}{''.join(unit)}", spoken])


def spelled_name() -> str:
    name = pick(random.choice(["last", "last", "first"]))
    spelled = with_alphabet(name, " ") if random.random() < 0.15 else " ".join(name.upper())
    return f"{name} ~ {random.choice(['', '', 'spelled', 'that is', 'and it is spelt'])} {spelled}"


def letters() -> str:
    """A name that was not said first, so only its first two letters are plainly unfinished."""
    spelled = pick("last").upper()
    return " ".join(spelled[:3]) + "".join(f" ~ {letter}" for letter in spelled[3:])


def with_alphabet(name: str, separator: str) -> str:
    link, word_for = random.choice(["as in", "for"]), dict(zip(ascii_uppercase, WORDS["spelling word"], strict=True))
    return separator.join(f"{letter} {link} {word_for[letter]}" for letter in name.upper())


def alphabet() -> str:
    return with_alphabet(pick("first"), " ~ ")


def email() -> str:
    first, last, domain = pick("first").lower(), pick("last").lower(), pick("domain")
    name = random.choice([f"{first} dot {last}", f"{first[0]} {last}", f"{first} underscore {last}", " ".join(first)])
    ending = random.choice(["com", "com", "org", "net", "co ~ dot uk"])
    written = f"{first}.{last}@{domain}.com"
    return random.choice(
        [f"{name} at {domain} dot {ending}"] * 3 + [f"{name} {number(1, 99)} at {domain}.com", written]
    )


_SLOTS = {
    **{slot.__name__.replace("_", " "): slot for slot in (phone, card, reference, money, date, year, time, street)},
    **{slot.__name__.replace("_", " "): slot for slot in (postcode, spelled_name, letters, alphabet, email)},
    "digit": lambda: number(1, 9),
    "small": lambda: number(1, 12),
    "medium": lambda: number(13, 99),
}


def fill_slot(slot: str) -> str:
    """A slot is a list of words, a function above, or "digits" with the length of each group."""
    if slot.startswith("digits "):
        return of_known_length([random_digits(int(length)) for length in slot.split()[1:]])
    return _SLOTS[slot]() if slot in _SLOTS else pick(slot)
