"""Follow a turn that workers are replaying, whole or in sections, until it has a result."""

from tracekit.recognizers.whisper.sections import SectionText
from tracekit.replaying.replay_turn import Failure, SplitTurn
from tracekit.traces import Trace


class TurnProgress:
    """What the main process has heard of one turn.

    Attributes:
        share: How much of the turn is done, from 0 to 1. It never falls, even if some work starts again.
    """

    def __init__(self) -> None:
        self.share = 0.0
        self._split: SplitTurn | None = None
        self._steps_done: dict[int, float] = {}
        self._texts: dict[int, SectionText] = {}

    def note(self, section: int, news: Trace | SplitTurn | SectionText | Failure | float) -> Trace | Failure | None:
        """Take in a worker's outcome or the share of its work that is done. Return the turn's result, once it has one.

        Args:
            section: The number of the section that the news is about. It is ignored until the turn is split.
            news: What the worker sent.
        """
        if isinstance(news, Trace | Failure):
            return news
        if isinstance(news, SplitTurn):
            self._split = news
        elif isinstance(news, SectionText):
            assert self._split
            self._texts[section] = news
            self._advance(section, 1.0)
            if len(self._texts) == len(self._split.sections):
                return self._split.finish([text for _, text in sorted(self._texts.items())])
        else:
            self._advance(section, news)
        return None

    def _advance(self, section: int, share: float) -> None:
        if self._split:
            self._steps_done[section] = share * len(self._split.sections[section].lengths)
            share = sum(self._steps_done.values()) / sum(len(each.lengths) for each in self._split.sections)
        self.share = max(self.share, share)
