import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, Qwen2AudioForConditionalGeneration
from typer.testing import CliRunner

from mindpace.cli import app
from mindpace.core.tools import Offer
from mindpace.errors import MindpaceError
from mindpace.formulation import remote_request
from mindpace.formulation.checkpoint import find
from mindpace.formulation.markup import Lead
from mindpace.formulation.merge import merge
from mindpace.formulation.network import Network
from mindpace.formulation.prompt import Prompter
from mindpace.formulation.question import Question
from tests.formulation import tiny_models as tiny
from tests.formulation.tiny_ears import random_qwen, with_random_ears


@pytest.fixture(scope="module")
def exported(taught, tmp_path_factory):
    out = tmp_path_factory.mktemp("exported")  # It exists, and is empty.
    result = CliRunner().invoke(app, ["export", taught.name, "--out", str(out)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return out


def test_transformers_gives_the_checkpoints_own_logits(taught, exported):
    network = Network(taught)
    tokens = network.chat.encode(tiny.PROBLEM)
    everywhere = range(len(tokens))
    with torch.inference_mode():
        own = network(tokens, everywhere, np.tri(len(tokens), dtype=bool), everywhere)
        merged, base = (
            AutoModelForCausalLM.from_pretrained(folder)(torch.tensor([tokens])).logits[0]
            for folder in (exported, network.source)
        )
    torch.testing.assert_close(merged, own, atol=1e-3, rtol=0)
    assert (base - own).abs().max() > 1


@pytest.mark.parametrize(
    "question",
    [
        tiny.ask(tiny.GREETING),
        tiny.after_call(),
        tiny.ask(tiny.COMMAND, offer=Offer(tiny.TOOLS)),
        Question("", tiny.ask(tiny.COMMAND).messages, Offer(tiny.TOOLS)),
    ],
)
def test_a_server_renders_the_prompt_that_the_model_was_trained_on(taught, exported, question):
    chat, tokenizer, lead = Network(taught).chat, AutoTokenizer.from_pretrained(exported), Lead("1 + 1", False, "So.")
    tokens = Prompter(chat, 4096, 1000).build(question.system, question.messages).tokens
    prompt = chat.tokenizer.decode(tokens, skip_special_tokens=False)
    first = remote_request.body(question, "words")
    later = remote_request.continued(first, lead, 9, reasoning_field=False)

    def rendered(messages, **options):
        return tokenizer.apply_chat_template(messages, first.get("tools"), tokenize=False, **options)

    assert rendered(first["messages"], add_generation_prompt=True) == prompt
    assert rendered(later["messages"], continue_final_message=True) == prompt + lead.text
    in_parts = [each | {"content": [{"type": "text", "text": each["content"]}]} for each in first["messages"]]
    assert rendered(in_parts, add_generation_prompt=True) == prompt  # As vLLM passes them.


def test_an_untrained_model_keeps_its_template(taught, tmp_path):
    merge(find(taught.description.base), tmp_path / "new/folder", "bf16")
    assert AutoTokenizer.from_pretrained(tmp_path / "new/folder").chat_template == tiny.CHATML
    assert AutoModelForCausalLM.from_pretrained(tmp_path / "new/folder").dtype == torch.bfloat16


def test_nothing_is_overwritten_and_a_failure_leaves_nothing(taught, tmp_path):
    for taken in (taught.folder, taught.folder / "model.json"):
        with pytest.raises(MindpaceError, match="already exists"):
            merge(taught, taken)
    with pytest.raises(MindpaceError, match="cannot write"):
        merge(taught, taught.folder / "model.json/out")
    with pytest.raises(MindpaceError, match=r"no config\.json"):
        merge(find(str(tmp_path)), tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_an_audio_adapter_is_left_out_with_a_word(tmp_path):
    result = CliRunner().invoke(app, ["export", str(with_random_ears(tmp_path)), "--out", str(tmp_path / "out")])
    assert "prompt_embeds" in result.output
    assert AutoModelForCausalLM.from_pretrained(tmp_path / "out").config.model_type == "llama"


def test_a_model_with_ears_of_its_own_keeps_them_and_its_template(tmp_path):
    network = tiny.with_random_lora(random_qwen(tmp_path / "base", "qwen2_audio"))
    network.save(tmp_path / "trained")
    assert merge(find(str(tmp_path / "trained")), tmp_path / "out")
    tokens = network.chat.encode(tiny.GREETING)
    own = network(tokens, range(len(tokens)), np.tri(len(tokens), dtype=bool), range(len(tokens)))
    merged = Qwen2AudioForConditionalGeneration.from_pretrained(tmp_path / "out")
    torch.testing.assert_close(merged(torch.tensor([tokens])).logits[0], own, atol=0.02, rtol=0)
    assert AutoTokenizer.from_pretrained(tmp_path / "out").chat_template == tiny.CHATML
