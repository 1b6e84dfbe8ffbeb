"""The README of a dataset, in the form of a Hugging Face dataset card."""

import json
from typing import Any

from tracekit.storage.splits import SPLITS


def dataset_card(header: dict[str, Any]) -> str:
    audit = header["audit"]
    # `datasets` refuses a split without rows.
    present = [split for split in SPLITS if sum(sum(labels.values()) for labels in audit["rows"][split].values())]
    files = "".join(f"  - split: {split}\n    path: {split}.parquet\n" for split in present)
    facts = json.dumps(
        {name: header[name] for name in ("recognizer", "settings", "audit")}, indent=1, ensure_ascii=False
    )
    indented = "\n".join(f"    {line}" for line in facts.split("\n"))
    return f"""---
configs:
- config_name: default
  data_files:
{files}---

# End-of-turn training set

Made by tracekit from a streaming recognizer's partial transcripts (`source` is `partial`) and from clean text,
whole or cut short (`clean`). The label says whether the turn is finished. A rule gave the labels, not a person.
`before_pause` marks partials that stood in a pause after which the speaker went on, whatever their label.
Validation and test hold real partials only. The rows quote what people said: share them as you would the recordings.

{indented}
"""
