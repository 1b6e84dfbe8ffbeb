"""The eos format of the dataset, in which a row is a prefix and the one token that follows it."""

import random
from collections.abc import Sequence

import pyarrow as pa

from tracekit.models.tokens import Tokens
from tracekit.storage.dataset import EOS_LABELS, Example, to_table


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


def eos_table(examples: Sequence[Example], tokens: Tokens) -> pa.Table:
    """`prefix, target_token, target_id, label`, followed by the columns that say where a row came from."""
    targets = [tokens.end_of_message if row.label else tokens.word_start(row.next_word or "") for row in examples]
    table = to_table(examples).drop_columns(["label", "prompt", "completion"])
    published = {
        "prefix": table["transcript"],
        "target_token": pa.array([tokens.piece(target) for target in targets], pa.string()),
        "target_id": pa.array(targets, pa.int64()),
        "label": pa.array([EOS_LABELS[row.label] for row in examples], pa.string()),
    }
    return pa.table(published | {name: table[name] for name in table.column_names})
