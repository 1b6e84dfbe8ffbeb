"""Show a score in Jupyter, as plain HTML that uses the notebook's colours and needs no script."""

import pandas as pd

from tracekit.reporting.templates import render


class Score(pd.DataFrame):
    """A row for each detector. A table derived from it is a plain DataFrame, since the verdict may not hold for it."""

    _metadata = ["_summary"]  # noqa: RUF012  Kept apart from `attrs`, which a caller may replace.

    def _repr_html_(self) -> str:
        table = self.to_html(float_format=lambda value: f"{value:.4g}", na_rep="–", border=0)
        return render("score.html", summary=self._summary, table=table)


def as_score(frame: pd.DataFrame) -> Score:
    """The result of `score` as a DataFrame that Jupyter shows together with its verdict."""
    score = Score(frame)
    score.attrs, score._summary = frame.attrs, frame.attrs["summary"]
    return score
