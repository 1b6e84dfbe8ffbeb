"""One code for each language, however a corpus, a log or a user spells it."""

import re
import unicodedata
from contextlib import suppress
from functools import lru_cache


@lru_cache(maxsize=1024)
def language_code(name: str | None) -> str | None:
    """The shortest code of a language: `en-US`, `eng` and `English` are all `en`, and `cmn` is `zh`.

    Two-letter codes stay as they are, since recognizers differ on which of `tl` and `fil` they take.
    So does a word that names no language, such as `multi`, which may mean something to a recognizer.
    """
    name = unicodedata.normalize("NFKC", name or "").strip().lower()
    first = re.split(r"[\W_]", name)[0]
    is_tag = first.isascii() and len(first) <= 3 and " " not in name
    if not first or (is_tag and len(first) < 3):
        return first or None
    import langcodes  # Imported late, because it is slow to load and two-letter codes do not need it.

    with suppress(LookupError, ValueError):
        language = langcodes.Language.get(first) if is_tag else langcodes.find(name)
        return language.prefer_macrolanguage().language
    return first if first == name or is_tag else language_code(first)
