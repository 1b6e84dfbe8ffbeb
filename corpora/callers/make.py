"""Make `turns.tsv` from the templates in this folder: python corpora/callers/make.py

A template file has blocks with an empty line between them. In a block:

    ? A question; another; -     What the agent may have said. "-" stands for nothing.
    = 3                          How many turns each following line gives. "= 3 and alone" adds one with no question.
    I'd like <a; one> {thing}    A turn. <> holds choices, and {} a list from `words.txt` or a slot from `slots.py`.

A turn is unfinished after each of its words, except before a "/", where it is finished, and before a "~", where nobody
could tell. A line with "|" in it is unfinished only there. `turns.tsv` marks each unfinished place with "|".
"""

import random
import re
from collections.abc import Iterator
from pathlib import Path

from slots import WORDS, fill_slot, pick

FOLDER = Path(__file__).parent
TEMPLATES = ("short-answers.txt", "numbers.txt", "dates-and-places.txt", "requests.txt")
TURNS_WITH_A_FILLER, TURNS_WITH_AN_OPENING, TURNS_FOR_EACH_REQUEST = 200, 100, 20
REQUESTS_FOR_TIME = (
    *["{request for time}"] * 10,
    *["<Let me;Let me just;I'll just;I need to;I have to> {look for} <my;the> {paper} <;;;real quick;first>"] * 3,
    "{short wait} <let me;I'll;I need to;while I> {look for} <my;the> {paper}",
    "{short wait} <let me;I need to;while I;while I> {chore}",
    "<{short wait};> <I'm;I'm just> {looking for} <my;the> {paper}",
    "<{short wait};> <I'm;I'm just> {looking for} it <;now>",
    *["{short wait} {excuse}"] * 2,
    "<Let me;Let me just> {chore}",
)

Turn = tuple[str, str]  # The agent's line, and the caller's words with their marks.


def filled(template: str) -> str:
    text = re.sub(r"<([^>]*)>", lambda choices: random.choice(choices[1].split(";")), template)
    return " ".join(re.sub(r"\{([^}]*)\}", lambda slot: fill_slot(slot[1]), text).split())


def with_cuts(text: str) -> Iterator[str]:
    """Each finished turn in a filled template, with "|" at its cuts. A "+" is a cut inside a run of digits."""
    if "|" in text:
        yield re.sub(" [/~] ", " ", text).replace(" | ", "| ")
        return
    parts = text.split(" / ")
    for count in range(1, len(parts) + 1):
        marked = (part.replace(" ", "| ").replace("| ~| ", " ") for part in parts[:count])
        yield " ".join(marked).replace("+", "|")


def turns_of(block: str) -> Iterator[Turn]:
    questions, copies, is_also_alone = [], 1, False
    for line in block.splitlines():
        if line.startswith("? "):
            questions += ["" if question == "-" else question for question in line[2:].split("; ")]
        elif line.startswith("= "):
            copies, is_also_alone = int(line.split()[1]), line.endswith("alone")
        else:
            for question in random.choices(questions, k=copies) + [""] * is_also_alone:
                yield from ((question, text) for text in with_cuts(filled(line)))


def plain(text: str) -> str:
    return text.replace("|", "").lower()


def without_finished_cuts(block: list[Turn], alone: set[str]) -> Iterator[Turn]:
    """Drop each cut that is itself a turn in the block, or with no question, as "No" is in "No idea"."""
    finished = alone | {plain(text) for _, text in block}
    for question, text in block:
        marked, *pieces = text.split("|")
        for piece in pieces:
            marked += piece if plain(marked) in finished else f"|{piece}"
        yield question, marked


def hesitant_turns(turns: list[Turn]) -> Iterator[Turn]:
    """Turns again, with a filler or a request for time. The only cut is right after that."""
    for question, text in random.sample([turn for turn in turns if "| " in turn[1]], TURNS_WITH_A_FILLER):
        place = random.choice([cut.start() for cut in re.finditer(r"\| ", text)])
        yield question, f"{text[:place].replace('|', '')} {pick('filler')}|{text[place:].replace('|', '')}"
    templates = ["{before a request} " + request for request in REQUESTS_FOR_TIME] * TURNS_FOR_EACH_REQUEST
    starts = [(filled(start), turns) for start in templates + ["{opening}"] * TURNS_WITH_AN_OPENING]
    alone = [turn for turn in turns if not turn[0]]
    starts += [(start, alone) for start in WORDS["request for time"] + WORDS["opening"]]
    for start, choices in starts:
        question, text = min(random.sample(choices, 2), key=lambda turn: len(turn[1]))
        yield question, f"{start}| {text.replace('|', '')}"


def main() -> None:
    random.seed(0)
    blocks = [block for name in TEMPLATES for block in (FOLDER / name).read_text(encoding="utf-8").split("\n\n")]
    by_block = [list(turns_of(block)) for block in blocks]
    alone = {plain(text) for block in by_block for question, text in block if not question}
    turns = [turn for block in by_block for turn in without_finished_cuts(block, alone)]
    lines = dict.fromkeys("\t".join(turn) for turn in [("context", "text"), *turns, *hesitant_turns(turns)])
    (FOLDER / "turns.tsv").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
