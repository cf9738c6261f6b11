"""Reasoning that is written from a known truth, and the rows that teach it."""

from collections.abc import Collection
from dataclasses import replace

from mindpace.formulation import evidence
from mindpace.formulation.evidence import CUES, Finding
from mindpace.training.hir_sdd.samples import Sample
from mindpace.training.rows import Row, Turn

SENTENCES = {
    "unnatural_pauses": "The voice stops where no pause belongs.",
    "uniform_word_pauses": "The gaps between words are all equal.",
    "low_style_variation": "The pitch stays flat.",
    "atypical_timbre": "The timbre is artificial.",
    "too_fast": "The words are rushed.",
    "repeated_words": "A word is repeated.",
}
CHANGES = {"noise": "There is added noise.", "gap": "The sound drops out.", "gain": "The volume jumps."}
NATURAL = "Rhythm and pitch vary as a person's do."
UNEXPLAINED = "It sounds generated, though no single cue stands out."


def described(fake: bool, cues: Collection[str] = ()) -> Finding:
    listed = tuple(cue for cue in CUES if cue in cues)
    return Finding(" ".join(SENTENCES[cue] for cue in listed) or (UNEXPLAINED if fake else NATURAL), listed, fake)


def label_row(sample: Sample) -> Row:
    return _row(sample, evidence.ASK_LABEL, Turn(role="assistant", content=evidence.LABELS[sample.fake]))


def reasoning_rows(sample: Sample) -> list[Row]:
    """One for each of its traces. Without any, it gets one that claims no cue."""
    traces = sample.traces or (described(sample.fake),)
    if sample.change:
        traces = tuple(replace(trace, thought=f"{CHANGES[sample.change]} {trace.thought}") for trace in traces)
    replies = (Turn(role="assistant", thought=trace.thought, content=trace.conclusion) for trace in traces)
    return [_row(sample, evidence.ASK_REASONS, reply) for reply in replies]


def _row(sample: Sample, question: str, reply: Turn) -> Row:
    """The question stands where a transcript would, so the words of the clip are never read."""
    asked = Turn(role="system", content=evidence.INSTRUCTIONS), Turn(role="user", content=question, audio=sample.audio)
    return Row(id=str(sample.audio), messages=(*asked, reply), answer="Fake" if sample.fake else "Real")
