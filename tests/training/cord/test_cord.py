import json

import pytest
import torch

from mindpace import models
from mindpace.audio.files import write_audio
from mindpace.errors import MindpaceError
from mindpace.training import journal, recipes
from mindpace.training.cord import divergence, learning, sums
from mindpace.training.cord.agreement import agreement
from mindpace.training.evaluation.scoring import Reply
from mindpace.training.losses import group_advantages
from mindpace.training.rows import Row, Turn, read_rows, write_rows
from tests.formulation.tiny_ears import hiss, random_qwen


def asking(text, **fields):
    return Row(messages=(Turn(role="user", content=text, audio=fields.pop("audio", None)),), **fields)


def test_both_divergences_have_their_known_values():
    student, teacher = torch.tensor([[0.5, 0.5]]).log(), torch.tensor([[0.9, 0.1]]).log()
    found = [divergence.divergences(lambda x: x, student, teacher, reverse=way).item() for way in (True, False)]
    assert found == pytest.approx([0.5108, 0.3681], abs=1e-4)


@pytest.mark.parametrize(
    ("apart", "top_k", "weights"),
    [
        ([0.1, 0.9, 0.05, 0.6, 0.2], 2, [2, 3.5, 1.5, 2.5, 1]),
        ([0.3, 0.3, 0.3], 1, [4, 1.5, 1]),
        ([0.3, 0.4], 20, [4, 2]),
        ([0.3], 0, [2]),
    ],
)
def test_early_and_divergent_tokens_count_more(apart, top_k, weights):
    assert divergence.token_weights(torch.tensor(apart), top_k, 2, 2).tolist() == pytest.approx(weights)


def test_advantages_are_not_divided():
    assert group_advantages([1, 0, 0, 0], standardise=False) == [0.75, -0.25, -0.25, -0.25]


def test_chunks_give_the_whole_gradient_and_keep_no_logits():
    torch.manual_seed(0)
    head, kept = torch.nn.Linear(8, 500).requires_grad_(False), []
    student, teacher = (torch.randn(3 * divergence.CHUNK + 5, 8, requires_grad=True) for _ in range(2))
    with torch.autograd.graph.saved_tensors_hooks(lambda each: kept.append(each.shape) or each, lambda each: each):
        chunked = divergence.divergences(head, student, teacher).sum()
    assert not any(500 in shape for shape in kept)
    own, taught = head(student).log_softmax(-1), head(teacher).log_softmax(-1)
    whole = torch.nn.functional.kl_div(taught, own, reduction="sum", log_target=True)
    gradient, none = torch.autograd.grad(chunked, [student, teacher], allow_unused=True)
    torch.testing.assert_close((chunked, gradient), (whole, *torch.autograd.grad(whole, student)))
    assert none is None


@pytest.mark.parametrize(
    ("row", "reply", "reference", "reward"),
    [
        (asking("3 plus 5?", answer="8"), Reply("It is nine."), Reply("3 + 5 = 9"), 1),
        (asking("3 plus 5?", answer="8"), Reply("It is 8."), Reply("3 + 5 = 9"), 0),
        (asking("3 plus 5?"), Reply("It is 8", cut_short=True), Reply("8"), 0),
        (asking("3 plus 5?"), Reply("8"), Reply(""), None),
        (asking("Which?", answer="red", choices=("red", "blue")), Reply("Blue, I think."), Reply("It is blue."), 1),
        (asking("Where?"), Reply("Let me see. In Paris!"), Reply("in paris"), 1),
    ],
)
def test_the_reward_is_for_agreeing_with_the_text(row, reply, reference, reward):
    assert agreement(row, reply, reference) == reward


@pytest.fixture(scope="module")
def omni(tmp_path_factory):
    return str(random_qwen(tmp_path_factory.mktemp("omni") / "qwen", "qwen2_5_omni"))


@pytest.fixture
def train(omni, tmp_path, tone_voice, monkeypatch):
    monkeypatch.setattr(models, "CACHE", tmp_path / "cache")
    write_audio(clip := tmp_path / "clip.wav", hiss(0.6), 16_000)
    rows = [asking("3 plus 5?", audio=clip, answer="8", split=split) for split in ("train", "validation", "test")]
    write_rows(tmp_path / "rows.jsonl", rows)

    def train(settings):
        changes = f"threads=1 precision=no max_tokens=4 thought_tokens=8 log_every=1 {settings}".split()
        data = tmp_path / "rows.jsonl"
        recipes.train("cord", out=tmp_path / "run", size="paper", data=data, model=omni, assignments=changes)
        return [line for line in journal.read(tmp_path / "run") if line["step"]]

    return train


@pytest.mark.parametrize("objective", ["sft", "forward-kl", "cord"])
def test_hearing_comes_nearer_to_reading(train, objective, tmp_path):
    steps = train(f"objective={objective} steps=12 learning_rate=1e-3 frozen_teacher=true sequence_weight=0")
    losses = [step["loss"] for step in steps]
    assert sum(losses[-4:]) < sum(losses[:4])
    assert {"text_before", "audio"} <= json.loads((tmp_path / "run/result.json").read_text())["config"].keys()


def test_the_sequence_branch_alone_learns_from_unequal_rewards(train, monkeypatch):
    rewards = iter([1, 0, 0, 0, 1, 1, 1, 1])
    monkeypatch.setattr(learning, "agreement", lambda row, reply, reference, *judge: next(rewards) if judge else 0)
    unequal, equal = train("steps=2 token_weight=0")
    assert (unequal["reward"], unequal["token_loss"], equal["gradient_norm"]) == (0.25, 0, 0)
    assert unequal["gradient_norm"] > 0


def test_a_question_that_cannot_be_spoken_is_named(tmp_path):
    write_audio(clip := tmp_path / "clip.wav", hiss(0.6), 16_000)
    write_rows(data := tmp_path / "rows.jsonl", [asking("", audio=clip), asking("word " * 61)])
    with pytest.raises(MindpaceError, match=r"(?s):1: .*words are given.*:2: .*61 spoken words"):
        recipes.train("cord", out=tmp_path / "run", size="tiny", data=data)


@pytest.mark.models
def test_the_sums_keep_test_voices_apart_and_teach_no_sum_to_the_ears(tmp_path):
    questions = read_rows(sums.build(tmp_path, takes=1, most=6))
    voices = [{row.speaker for row in questions if (row.split == "test") == held} for held in (False, True)]
    assert all(voices) and not voices[0] & voices[1]
    hearing = read_rows(tmp_path / sums.HEARING)
    assert [row.task for row in hearing] == ["smaller", "larger"] * 6
    assert [row.messages[0] for row in hearing[::2]] == [row.messages[0] for row in questions]
