"""A question with the rule that marks its reply."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from mindpace.training.evaluation.questions import asked
from mindpace.training.evaluation.scoring import Reply, is_right
from mindpace.training.rows import Row

RATING = "rating"


@dataclass(frozen=True)
class Verdict:
    right: bool | None = None
    """None where a reply is neither right nor wrong."""
    marks: dict[str, list[float]] = field(default_factory=dict)
    """A set's further measures. Each is a list of shares, which are pooled over the rows."""
    unjudged: bool = False
    """The judge wrote no verdict that could be read."""


@dataclass(frozen=True)
class Item:
    row: Row
    rule: Callable[[str], Verdict] | None = None
    """A published set's own, for the reply's text. Without one, the rules for rows apply."""
    judged: bool = False
    """Whether its set leaves the verdict to a judge."""
    clip: bool = False
    """Whether its recording is any sound, and not a turn that a server could be expected to find the end of."""
    wording: str = ""
    """What a published recording says. The model never gets it."""
    groups: dict[str, str] = field(default_factory=dict)
    """Its category of each kind, beside its task."""

    def verdict(self, reply: Reply) -> Verdict:
        if self.rule is None:
            return Verdict(is_right(self.row, reply))
        return self.rule("" if reply.failure else reply.text)

    @cached_property
    def digest(self) -> str:
        """The same for the same question, wherever its files are."""
        row = self.row.model_dump_json(exclude={"messages": {"__all__": {"audio"}}, "rejected": True})
        digest = hashlib.sha256(row.encode())
        for turn in asked(self.row):
            digest.update(turn.audio.read_bytes() if turn.audio else b"")
        return digest.hexdigest()[:16]
