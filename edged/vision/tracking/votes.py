"""A track's label and attributes, decided over many detections."""

from __future__ import annotations

from collections import deque

import msgspec

from edged.vision.results import Opinion
from edged.vision.tracks import Attribute, Tracks

LABEL_MEMORY = 0.98
"""What is left of a label's votes after each further detection."""
LABEL_LEAD = 1.3
"""How many times the votes of the present label another needs to replace it."""

AGREEING_LOOKS = 2
MAJORITY = 0.6
"""An attribute is told once AGREEING_LOOKS, and this share of the sure looks, agree."""
ENOUGH_LOOKS = 3
MOST_LOOKS = 5
"""A vote closes after ENOUGH_LOOKS if it has a winner, and after MOST_LOOKS in any case."""
REMEMBERED_LOOKS = 8
CHECK_WAIT = 1.0
CHANCES = 5
"""Seconds and detections for which a doubted person waits for the classifier."""
GROWTH = 1.5
"""A vote reopens when the object is this many times as large, and so shows more detail."""
FIRST_RECHECK = 30.0
LAST_RECHECK = 3600.0
"""Seconds until a vote reopens by age. The wait doubles each time, from the first to the last."""

REMEMBERED = 20  # objects
ENOUGH = 3  # that went without a name


class LabelVote(msgspec.Struct, array_like=True):
    winner: str
    tally: dict[str, float] = {}

    def add(self, label: str, score: float) -> None:
        for other in self.tally:
            self.tally[other] *= LABEL_MEMORY
        self.tally[label] = self.tally.get(label, 0.0) + score
        if self.tally[label] > LABEL_LEAD * self.tally.get(self.winner, 0.0):
            self.winner = label


class AttributeVote(msgspec.Struct, array_like=True):
    """The classifier's opinions on one attribute of one track."""

    sure_looks: list[tuple[Attribute, float]] = []
    """Each with the span that the object had."""
    winner: Attribute | None = None
    looks: int = 0
    """Since the vote last opened, unsure ones included."""
    settled: bool = False
    settled_at: float = 0.0
    settled_span: float = 0.0
    recheck_after: float = FIRST_RECHECK

    def add(self, opinion: Opinion, time: float, span: float) -> None:
        if opinion.label is not None:
            # A look from afar gives way to a much closer one that contradicts it.
            kept = [
                (look, size)
                for look, size in self.sure_looks
                if look.label == opinion.label or GROWTH * size > span
            ]
            self.sure_looks = [*kept, (Attribute(opinion.label, opinion.score), span)]
            del self.sure_looks[:-REMEMBERED_LOOKS]
            self.winner = _majority([look for look, _ in self.sure_looks])
        self.looks += 1
        if not self.settled and self.looks >= (ENOUGH_LOOKS if self.winner else MOST_LOOKS):
            self.settled, self.settled_at, self.settled_span = True, time, span

    def review(self, time: float, span: float, ambiguous: bool) -> None:
        """Reopen if the result has aged, or the object has grown or may be another one."""
        if not self.settled:
            return
        if time - self.settled_at > self.recheck_after:
            self.recheck_after = min(2 * self.recheck_after, LAST_RECHECK)
            self._reopen()
        elif ambiguous or span > GROWTH * self.settled_span:
            self._reopen()

    def _reopen(self) -> None:
        self.settled, self.looks = False, 0


class PersonCheck(msgspec.Struct, array_like=True):
    """The classifier's looks at a doubted person."""

    asked_at: float | None = None
    chances: int = 0
    looks: int = 0
    lookalikes: int = 0
    """The looks that showed something else."""

    @property
    def is_open(self) -> bool:
        return self.asked_at is not None and self.looks < MOST_LOOKS

    def add(self, opinion: Opinion) -> None:
        self.looks += 1
        self.lookalikes += opinion.label is not None

    def contradict(self) -> None:
        """The detector itself has called it something else, which weighs as much as two looks."""
        self.looks += AGREEING_LOOKS
        self.lookalikes += AGREEING_LOOKS

    def passed(self, time: float, strictly: bool) -> bool:
        """The first call asks for the looks. With no answer in time, the detector is believed."""
        if self.asked_at is None:
            self.asked_at = time
        self.chances += 1
        overdue = time - self.asked_at >= CHECK_WAIT and self.chances >= CHANCES
        if strictly:
            return not self.lookalikes and (overdue or self.looks >= ENOUGH_LOOKS)
        return 2 * self.lookalikes < max(self.looks, 1) and (
            overdue or self.looks >= AGREEING_LOOKS
        )


def results(votes: dict[str, AttributeVote]) -> tuple[dict[str, Attribute], list[str]]:
    """The attributes that have a winner, and those that need no more looks."""
    if not votes:
        return {}, []
    winners = {name: vote.winner for name, vote in votes.items() if vote.winner}
    return winners, [name for name, vote in votes.items() if vote.settled]


def _majority(looks: list[Attribute]) -> Attribute | None:
    scores: dict[str, list[float]] = {}
    for look in looks:
        scores.setdefault(look.label, []).append(look.score)
    label, votes = max(scores.items(), key=lambda item: len(item[1]))
    if len(votes) < max(AGREEING_LOOKS, MAJORITY * len(looks)):
        return None
    return Attribute(label, sum(votes) / len(votes))


class Recognition:
    """Notices a view in which the model does not recognise what moves."""

    def __init__(self) -> None:
        self._present: dict[int, bool] = {}
        self._unnamed: deque[bool] = deque(maxlen=REMEMBERED)

    @property
    def poor(self) -> bool:
        """Whether most of the last objects left without a name."""
        return sum(self._unnamed) >= max(ENOUGH, len(self._unnamed) // 2 + 1)

    def follow(self, tracks: Tracks) -> None:
        before = self._present
        self._present = {t.id: t.unnamed for t in tracks.items if t.id and t.moved}
        self._unnamed.extend(before[id_] for id_ in sorted(before.keys() - self._present.keys()))
