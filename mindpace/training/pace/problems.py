"""Word problems with their reasoning: drawn from model-written templates, or read from GSM8K.

A template is three lines. `?` asks, and declares numbers as `{a:2-9}`, or `{a:20-90/10}` in steps. `~` thinks: each
`[a * b]` is worked out, and the results are x, y and z. `>` replies: an opening, a sentence for a late thought,
and the answer.
"""

import json
import operator
import re
from pathlib import Path
from random import Random

from mindpace.errors import MindpaceError
from mindpace.training.pace.wordings import as_transcribed, lines_of
from mindpace.training.rows import Row, Turn

NAMES = (
    "Ada Ali Amir Anna Ben Carlos Chloe Dan Elena Emma Farah Finn Grace Hugo Ivy Jack Jin Kate Leo Lucy Maria Max "
    "Mia Nina Noah Olga Omar Paul Priya Rosa Ruth Sam Sara Theo Tom Vera Will Yuki Zoe"
)
OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
DECLARED = re.compile(r"\{([a-e]):(\d+)-(\d+)(?:/(\d+))?\}")
STEP = re.compile(r"\[(\w+) ([-+*/]) (\w+)\]")
DRAWS = 2000
LONGEST_QUESTION = 50  # Words. Nobody says a longer one aloud.

Template = tuple[str, str, str]


def templates() -> list[Template]:
    lines = [line[2:] for line in lines_of("problems")]
    return list(zip(lines[::3], lines[1::3], lines[2::3], strict=True))


def draw(template: Template, random: Random) -> Row:
    question, thought, reply = template
    values = next(filter(None, (_values(question, thought, random) for _ in range(DRAWS))))
    name, other = random.sample(NAMES.split(), 2)
    results = iter("xyz")

    def fill(text: str) -> str:
        return DECLARED.sub(r"{\1}", text).format(name=name, other=other, **values)

    def worked(step: re.Match[str]) -> str:
        left, sign, right = step.groups()
        return f"{values.get(left, left)} {sign} {values.get(right, right)} = {values[next(results)]}"

    steps = fill(STEP.sub(worked, thought)).split(" | ")
    opening, meanwhile, answer = fill(reply).split(" | ")
    turn = Turn(role="assistant", thought="\n".join(steps), content=f"{opening} {answer}", meanwhile=(meanwhile,))
    asked = Turn(role="user", content=as_transcribed(fill(question), random))
    return Row(task="problems", messages=(asked, turn), answer=str(values["xyz"[len(steps) - 1]]))


def read_gsm8k(path: Path, random: Random) -> list[Row]:
    """Its short problems of two or three steps. They have no spoken reply, so they teach only the thought."""
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
        problems = [
            (row["question"], *row["answer"].split("####")) for row in map(json.loads, filter(str.strip, lines))
        ]
        solved = [(question, _tidied(working), answer.strip()) for question, working, answer in problems]
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise MindpaceError(f"cannot read {path} as GSM8K's JSON Lines of question and answer: {error}") from error
    return [
        Row(
            task="problems",
            messages=(
                Turn(role="user", content=as_transcribed(" ".join(question.split()), random)),
                Turn(role="assistant", thought="\n".join(steps)),
            ),
            answer=answer,
        )
        for question, steps, answer in solved
        if len(question.split()) <= LONGEST_QUESTION and len(steps) in (2, 3) and all(map(_is_one_sum, steps))
    ]


def _values(question: str, thought: str, random: Random) -> dict[str, int] | None:
    """None unless every result is a whole number above 1, which keeps the replies' plurals right."""
    values = {
        letter: random.randrange(int(low), int(high) + 1, int(step or 1))
        for letter, low, high, step in DECLARED.findall(question)
    }
    for letter, (left, sign, right) in zip("xyz", STEP.findall(thought), strict=False):
        result = OPERATIONS[sign](int(values.get(left, left)), int(values.get(right, right)))
        if result < 2 or result % 1:
            return None
        values[letter] = int(result)
    return values


def _tidied(working: str) -> list[str]:
    """In the templates' spelling of sums, so that the model has one to learn."""
    text = re.sub(r"<<.*?>>|\$", "", working)
    text = re.sub(r"(?<=\d) ?[x×] ?(?=[\d.])| [x×] (?=\d)", "*", text)
    text = re.sub(r" *([+*=]) *|(?<=\d) *([-/]) *(?=[\d.])", r" \1\2 ", text)
    return [f"{' '.join(line.split()).rstrip('.')}." for line in text.strip().splitlines() if line.strip()]


def _is_one_sum(step: str) -> bool:
    return step.count("=") == 1 and len(step.split()) <= 24 and re.search(r"\d.* [-+*/] .*\d.* = \d", step) is not None
