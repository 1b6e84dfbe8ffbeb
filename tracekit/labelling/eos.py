"""The eos format of the dataset, in which a row is a prefix and the one token that follows it."""

import random
from collections.abc import Sequence

import pyarrow as pa

from tracekit.models.tokens import Tokens
from tracekit.storage.dataset import EOS_LABELS, SCHEMA, Example, Rows, example_columns

EOS_SCHEMA = pa.schema(
    [
        *{"prefix": pa.string(), "target_token": pa.string(), "target_id": pa.int64(), "label": pa.string()}.items(),
        *(field for field in SCHEMA if field.name not in ("label", "prompt", "completion")),
    ]
)


def balanced(examples: Sequence[Example], seed: int) -> list[Example]:
    """Drop rows until exactly half are complete.

    Incomplete rows with no known next word are always dropped. After that, clean rows are dropped before real ones.
    """
    usable = [example for example in examples if example.label or example.next_word]
    order = list(range(len(usable)))
    random.Random(seed).shuffle(order)
    order.sort(key=lambda index: usable[index].source == "clean")
    sides = [[index for index in order if usable[index].label == label] for label in (0, 1)]
    half = min(map(len, sides))
    return [usable[index] for index in sorted(sides[0][:half] + sides[1][:half])]


def eos_rows(examples: Sequence[Example], tokens: Tokens) -> Rows:
    """`prefix, target_token, target_id, label`, followed by the columns that say where a row came from."""
    targets = [tokens.end_of_message if row.label else tokens.word_start(row.next_word or "") for row in examples]
    columns = example_columns(examples)
    columns["prefix"], columns["target_id"] = columns["transcript"], targets
    columns["target_token"] = [tokens.piece(target) for target in targets]
    columns["label"] = [EOS_LABELS[row.label] for row in examples]
    return Rows(columns, EOS_SCHEMA)
