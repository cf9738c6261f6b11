"""What a thought holds, as far as its words show: evidence from the sound, and habits of reasoning."""

import re

CUES = ("Wait", "Hmm", "Let me listen again")
"""Appended to a finished thought, they make a model look at it again."""

# Properties of sound, which no transcript shows. "Hear", "says" and "audio" are left out, since a thought about the
# words alone uses them too, and so are words that are mostly something else: "high", "fast", "volume", "note", "key".
_SOUND = (
    r"pitch(?:e[ds])?|intonation|inflections?|monoton(?:e|ous)|semitones?|octaves?|hertz|k?hz|falsetto|vibrato",
    r"rhythm\w*|tempos?|cadence|bpm|syllables?|paus(?:e[ds]?|ing)|drawn[- ]out|staccato|legato|speaking (?:rate|speed)",
    r"loud(?:er|est|ly|ness)?|quiet(?:er|est|ly)?|decibels?|db|amplitude|crescendo|silen(?:ce|ces|t)",
    r"timbres?|tones?|tonal|breathy|raspy|hoarse|husky|nasal|shrill|muffled|distort(?:ed|ion)|formants?|prosod\w+",
    r"harmonics?|overtones?|spectr(?:al|um|ogram)|resonan(?:t|ce)|melod(?:y|ies|ic)|chords?|bass|treble|percussi\w+",
    r"nois(?:e|es|y|ier)|reverb\w*|echo(?:e[ds]|ing)?|hum(?:s|ming)?|hiss\w*|buzz\w*|rumbl\w+|crackl\w+|rustl\w+",
    r"beep\w*|chirp\w*|thud\w*|clang\w*|whistl\w+|whisper\w*|shout\w*|sigh(?:s|ed|ing)?|laugh\w*|cough\w*|accents?",
    r"(?:deep|high|low|soft|shak[yi]|trembling)(?:e?r)? voices?",
    r"voices? (?:is|are|was|sounds?|stays?|gets?) (?:\w+ )?(?:deep|high|low|soft|fast|slow)(?:er)?",
    r"(?:speak|talk)(?:s|ing)? (?:\w+ )?(?:fast(?:er)?|quickly|slow(?:ly|er)|softly)",
)

_HABITS = {
    "verification": (
        r"verif(?:y|ying)|double[- ]check(?:ing)?|re-?check(?:ing)?|mak(?:e|ing) sure|to be sure|confirm(?:s|ing)?",
        r"(?:let me|let's|let us|i will|i'll|i should|to) check|checking|checks out|listen(?:ing)? again|re-?listen\w*",
    ),
    "backtracking": (
        r"wait(?=[,.!:…—]|$)|actually|on second thoughts?|scratch that|reconsider\w*|start (?:over|again)|correction",
        r"mis(?:heard|counted|read|judged)|my mistake|i was (?:wrong|mistaken)|that(?:'s| is| was) (?:wrong|not right)",
    ),
    "sub_goals": (
        r"^(?:first|second|third|next|then|finally|lastly),|step \d+|break (?:it|this|that) down",
        r"(?:i|we) (?:first |now |also |still )?(?:need|have) to|(?:start|begin) (?:by|with)",
    ),
}
HABITS = tuple(_HABITS)


def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{'|'.join(patterns)})(?![a-z])", re.IGNORECASE)


_CITES_SOUND = _any_of(_SOUND)
_SHOWS = {habit: _any_of(patterns) for habit, patterns in _HABITS.items()}


def cites_sound(thought: str) -> bool:
    """Whether it names a property of the sound, such as pitch, rhythm or timbre. It may still be wrong about it."""
    return bool(_CITES_SOUND.search(" ".join(thought.split())))


def count_habits(thought: str) -> dict[str, int]:
    """For each of `HABITS`, the sentences that show it."""
    sentences = [each.strip() for each in re.split(r"(?<=[.?!])\s|\n", thought.replace("’", "'"))]
    return {habit: sum(bool(pattern.search(each)) for each in sentences) for habit, pattern in _SHOWS.items()}
