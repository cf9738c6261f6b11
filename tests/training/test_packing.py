import pytest
import torch
from transformers import LlamaConfig, LlamaForCausalLM

from mindpace.training.packing import Lesson, Tree, cross_entropy

LESSONS = [Lesson([5, 6, 7], [8, 9]), Lesson([5, 6], [3, 4, 2]), Lesson([5, 6, 7, 8], [9, 1]), Lesson([1], [2])]


def test_shared_starts_are_stored_once():
    tree = Tree()
    assert [tree.teach(lesson) for lesson in LESSONS[::2]] == [[(2, 8), (3, 9)], [(3, 9), (4, 1)]]
    assert tree.tokens == [5, 6, 7, 8, 9]


def test_a_packed_loss_is_that_of_the_lessons_taken_alone():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=10, initializer_range=0.5, **sizes))

    def network(tokens, positions, visible, wanted):
        inputs = {"position_ids": torch.tensor([positions]), "attention_mask": torch.tensor(visible)[None, None]}
        return model(torch.tensor([tokens]), **inputs).logits[0, wanted]

    alone = {}
    for lesson in LESSONS:
        tokens = [*lesson.given, *lesson.learnt]
        scores = model(torch.tensor([tokens])).logits[0].log_softmax(-1)
        alone |= {
            (*tokens[: at + 1],): -scores[at - 1, tokens[at]].item() for at in range(len(lesson.given), len(tokens))
        }
    assert cross_entropy(network, LESSONS).item() == pytest.approx(sum(alone.values()) / len(alone), abs=1e-4)
