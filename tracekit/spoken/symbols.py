"""Write out what is spoken where a text has symbols, and remove the sound tags, which nobody spoke."""

import re

IMPLIED = "\ue000"  # Put before a word that a symbol only implies. No text uses this character.

# A digit in round brackets shows an area code, not a sound. A partial may stop inside a tag.
_SOUND_TAG = re.compile(
    r"\[[^\[\]]{0,60}(?:\]|$)|[(（][^()（）\d]{0,60}(?:[)）]|$)|【[^【】\d]{0,60}(?:】|$)|<[^<>\s]{1,60}>"
    r"|(?<!\S)\*[^*\s\d][^*\d]{0,60}\*|[♩-♬🎵🎶]|>>"
)
_TAG_STARTS = "[(（【<*♩♪♫♬🎵🎶>"
_CURRENCIES = "$€£¥₹₽"
_PRICE = re.compile(rf"([{_CURRENCIES}]) ?(\d+(?:[.,]\d+)*(?: (?:thousand|[mb]illion|trillion)\b)?)")
_CHINESE_PERCENT = re.compile(r"百分之([\d.零一二三四五六七八九十百点點]+)")
_NEEDS_REWRITING = re.compile(f"[{re.escape(_TAG_STARTS + _CURRENCIES)}之]")

# The words for a symbol, after folding. They all become the symbol.
_NAMES = {
    "$": "dollar dollars dolar dolares dollaro dollari доллар доллара долларов",
    "€": "euro euros евро",
    "£": "pound pounds",
    "¥": "yen yuan",
    "₹": "rupee rupees",
    "₽": "рубль рубля рублей",
    "%": "percent prozent procent pourcent процент процента процентов",
    "°": "degree degrees grad grados degres gradi graus градус градуса градусов",
}
SYMBOL_OF = {name: symbol for symbol, names in _NAMES.items() for name in names.split()}
SYMBOLS = frozenset(_NAMES)
_BEFORE_PERCENT = {"cent": ("per", "pour"), "ciento": ("por",), "cento": ("por", "per")}

_RULES = [
    (re.compile(pattern), replacement.replace("~", IMPLIED))
    for pattern, replacement in (
        (r"(?<=\d),(?=\d{3}(?!\d))", ""),
        (r"(?<![\d,.])0[.,]0?(\d\d?)[$€]", r" \1 cents "),
        (rf"(?<=\d)[.,]00([{_CURRENCIES}])", r" ~0 ~0 \1"),
        (r"(?<=\d)[.,](\d\d)([$€])", r" \2 ~and \1 ~cents "),
        (r"(?<=\d)[.,](\d\d)£", r" £ ~and \1 ~pence "),
        (rf"(?<={IMPLIED}and )0", "~0 "),
        (r"(?<=\d)[:.]00(?!\d)", " ~0 ~0 ~oclock "),
        (r"(?<=\d)[.,](?=\d)", " ~{point} "),
        (r"(?<=[a-z\d])\.(?=[a-z]{2})", " ~dot "),
        (r"^[-−](?=\d)", "~minus "),
        (r"#(?=\d)", " ~number "),
        (r"\+", " ~plus "),
        (r"@", " ~at "),
        (r"&", " ~and "),
        (f"[{''.join(_NAMES)}]", r" \g<0> "),
    )
]


def in_spoken_order(raw: str) -> str:
    """The text without its sound tags, and with each currency or percent sign after its amount."""
    if not _NEEDS_REWRITING.search(raw):
        return raw
    return _CHINESE_PERCENT.sub(r"\1%", _PRICE.sub(r"\2\1 ", _SOUND_TAG.sub(" ", raw)))


def write_out(piece: str, point: str) -> list[str]:
    """Split folded text at its symbols, and add the words that they imply. `point` is the word for a decimal point."""
    if not piece.isalnum():
        for pattern, replacement in _RULES:
            piece = pattern.sub(replacement, piece)
    return piece.replace(IMPLIED + "{point}", IMPLIED + point).split()


def with_percent_signs(tokens: list[str]) -> list[str]:
    """Replace "per cent" by its sign, also where "cent" would otherwise be read as a hundred."""
    if _BEFORE_PERCENT.keys().isdisjoint(tokens):
        return tokens
    read: list[str] = []
    for token in tokens:
        if read and read[-1] in _BEFORE_PERCENT.get(token, ()):
            read[-1] = "%"
        else:
            read.append(token)
    return read
