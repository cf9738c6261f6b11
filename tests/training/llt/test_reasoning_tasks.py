from collections import Counter, defaultdict
from itertools import combinations, product
from random import Random

import pytest

from mindpace.training.evaluation.scoring import Reply, is_right
from mindpace.training.evaluation.thoughts import cites_sound
from mindpace.training.listening import reasoning
from mindpace.training.listening.build import KNOWN_VOICES
from mindpace.training.listening.puzzles import KINDS, Puzzle
from mindpace.training.listening.tasks import TASKS, texts
from mindpace.training.rows import Row, Turn, read_rows


def every_puzzle(kind, traits=reasoning.ONE_VOICE, draws=12):
    random = Random(0)
    for values, place in product(product(*(TASKS[trait] for trait in traits)), range(draws)):
        yield Puzzle.posed(kind, dict(zip(traits, values, strict=True)), place, random)


def test_a_trace_names_what_is_heard_before_it_concludes():
    heard = {"pace": "slow", "pitch": "high", "noise": "noisy"}
    puzzle = Puzzle(kind="count", heard=(heard,), said=(heard | {"pace": "fast"},))
    assert puzzle.thought.splitlines() == [
        "For pace I hear slow, you said fast: wrong.",
        "For pitch I hear high, you said high: right.",
        "For noise I hear noisy, you said noisy: right.",
        "That makes two.",
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_the_question_alone_leaves_every_answer_as_likely(kind):
    by_claim = defaultdict(Counter)
    for puzzle in every_puzzle(kind, draws=1200):
        by_claim[str(puzzle.said)][puzzle.answer] += 1
    best_guesses = sum(max(answers.values()) for answers in by_claim.values())
    assert best_guesses / (8 * 1200) < 1 / len(puzzle.choices) + 0.06


@pytest.mark.parametrize("traits", [reasoning.ONE_VOICE, reasoning.MAYBE_TWO])
@pytest.mark.parametrize("kind", KINDS)
def test_the_reply_scores_as_right_and_a_misheard_one_as_wrong(kind, traits):
    for puzzle in every_puzzle(kind, traits):
        asked = Turn(role="user", content=puzzle.question("train", Random(0)))
        row, wrong = Row(messages=(asked,), answer=puzzle.answer, choices=puzzle.choices), puzzle.misheard(Random(0))
        assert is_right(row, Reply(puzzle.reply)) and not is_right(row, Reply(wrong.reply))
        assert wrong.answer in puzzle.choices and wrong.said == puzzle.said
        assert cites_sound(puzzle.thought)


@pytest.mark.parametrize("kind", KINDS)
def test_no_wording_is_in_two_splits(kind):
    splits = [set(texts(kind, split)) for split in ("train", "validation", "test")]
    assert all(splits) and not any(one & other for one, other in combinations(splits, 2))


@pytest.mark.models
def test_rows_keep_their_truth_and_their_own_speakers_wherever_the_folder_goes(tmp_path):
    reasoning.build(tmp_path / "made", {"test": 4})
    rows = read_rows((tmp_path / "made").rename(tmp_path / "moved"))
    assert [row.task for row in rows] == list(KINDS)
    assert [sum(bool(turn.audio) for turn in row.messages) for row in rows] == [1, 1, 1, 2]
    assert not {voice for row in rows for voice in row.speaker.split("+")} & set(KNOWN_VOICES)
    assert [reasoning.puzzle_of(row).thought for row in rows] == [row.messages[-1].thought for row in rows]
