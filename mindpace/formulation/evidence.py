"""What a detector of fake voices is asked and what it writes, alike in training and serving."""

import re
from dataclasses import dataclass

INSTRUCTIONS = "You check voices."
ASK_LABEL, ASK_REASONS = "Real or fake?", "Real or fake? Explain."
LABELS = {False: "Final Answer: Real", True: "Final Answer: Fake"}
# In the order of their published numbers, from 1.
CUES = (
    "lack_of_fluency",
    "unnatural_pauses",
    "uniform_word_pauses",
    "unusual_intonation",
    "low_style_variation",
    "wrong_stress",
    "mispronunciation",
    "unusual_accent",
    "atypical_timbre",
    "too_fast",
    "misread_abbreviation",
    "typo_read_aloud",
    "repeated_words",
    "other",
)

_FORM = re.compile(r"<think>([^<>]*)</think>\s*<reasons>\[([^<>]*)\]</reasons>\s*<answer>(Real|Fake)</answer>")


@dataclass(frozen=True)
class Finding:
    thought: str
    cues: tuple[str, ...]
    fake: bool

    @property
    def conclusion(self) -> str:
        """What follows the thought."""
        return f"<reasons>[{', '.join(self.cues)}]</reasons><answer>{'Fake' if self.fake else 'Real'}</answer>"


def parse(text: str) -> Finding | None:
    """None unless it is whole and in form: a thought, known cues at most once each, and none for a real voice."""
    if not (found := _FORM.fullmatch(text.strip())):
        return None
    thought, fake = " ".join(found[1].split()), found[3] == "Fake"
    cues = tuple(cue.strip() for cue in found[2].split(",")) if found[2].strip() else ()
    sound = thought and len(set(cues) & set(CUES)) == len(cues) and (fake or not cues)
    return Finding(thought, cues, fake) if sound else None


def parse_parts(thought: str | None, conclusion: str) -> Finding | None:
    """For a reply whose thought has been taken out of it."""
    return parse(f"<think>{thought or ''}</think>{conclusion}")
