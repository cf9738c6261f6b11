import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from typer.testing import CliRunner

from mindpace.cli import app
from mindpace.core.tools import Offer, Tool
from mindpace.errors import MindpaceError
from mindpace.formulation import remote_request
from mindpace.formulation.checkpoint import find
from mindpace.formulation.markup import Lead
from mindpace.formulation.merge import merge
from mindpace.formulation.network import Network
from mindpace.formulation.prompt import Prompter
from mindpace.formulation.question import Question
from tests.formulation import tiny_models as tiny

FIELDS = {
    "city": {"type": "string", "description": "Such as Zürich"},
    "unit": {"enum": ["C", "F", 0, None]},
    "days": {"type": "array", "items": {"type": "integer"}},
    "items": {"type": "object", "properties": {"x": {"type": "number"}}, "required": ["x"]},
    "either": {"anyOf": [{"type": "string"}, {"type": "null"}], "description": "Any"},
    "maybe": {"type": ["string", "null"]},
    "anything": True,
}
TOOLS = (
    Tool(name="weather", description="The forecast.", parameters={"properties": FIELDS, "required": ["city"]}),
    Tool(name="stop", parameters={"type": "object"}),
    Tool(name="nested", parameters={"properties": {"a": {"$ref": "#/$defs/a"}}, "$defs": {"a": {"type": "string"}}}),
)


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
        tiny.ask(tiny.COMMAND, offer=Offer(TOOLS)),
        Question("", tiny.ask(tiny.COMMAND).messages, Offer(TOOLS)),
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
