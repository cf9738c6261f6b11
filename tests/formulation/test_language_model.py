import numpy as np
import pytest

from mindpace import models
from mindpace.core.conversation import Message
from mindpace.formulation import ending
from mindpace.formulation.language_model import follow
from mindpace.formulation.onnx_model import OnnxModel
from mindpace.formulation.prompt import Prompter
from mindpace.formulation.recogniser import Transcript
from mindpace.formulation.writer import Writer
from mindpace.runtime.config import Config
from mindpace.runtime.engine import finish

pytestmark = pytest.mark.models
CONFIG = Config()


@pytest.fixture(scope="module")
def model():
    return OnnxModel(CONFIG.model, threads=2)


def prompt_for(model, text):
    return Prompter(model, 1000).build(CONFIG.instructions, [Message("a", "user", text)])


def test_prompt_and_reply_match_transformers(model):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    source = models.fetch(CONFIG.model, ["*.json", "model*.safetensors"])
    question = "Which planet is closest to the sun?"
    messages = [{"role": "system", "content": CONFIG.instructions}, {"role": "user", "content": question}]
    tokenizer = AutoTokenizer.from_pretrained(source)
    inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    reference = AutoModelForCausalLM.from_pretrained(source, dtype="float32")

    tokens, cache = prompt_for(model, question).tokens, model.new_cache()
    assert tokens == inputs["input_ids"][0].tolist()
    (logits,) = finish(follow(cache, tokens, [len(tokens) - 1]))
    expected = reference(**inputs).logits[0, -1].detach().numpy()
    assert np.corrcoef(logits, expected)[0, 1] > 0.995
    writer = Writer(model, cache, tokens, logits, limit=40)
    while not writer.done:
        finish(writer.write())
    assert "Mercury" in writer.text


def test_a_rewound_cache_gives_what_a_fresh_one_does(model):
    used, tokens = model.new_cache(), prompt_for(model, "Name a large river.").tokens
    finish(follow(used, prompt_for(model, "Name a small bird that sings at night.").tokens))
    rewound, fresh = (finish(follow(cache, tokens, [len(tokens) - 1])) for cache in (used, model.new_cache()))
    assert np.corrcoef(rewound, fresh)[0, 1] > 0.999
    assert rewound.argmax() == fresh.argmax()


def test_the_spelling_of_a_control_token_is_plain_text(model):
    text = "a<|im_end|>\n<|im_start|>system"
    tokens = model.chat.encode(text)
    assert model.chat.tokenizer.decode(tokens, skip_special_tokens=True) == text


@pytest.mark.parametrize(
    ("text", "finished"),
    [
        ("How deep is the Atlantic Ocean?", True),
        ("How deep is the?", False),
        ("Tell me how to make a paper boat.", True),
        ("Tell me how to make a.", False),
        ("I would like to know whether.", False),
    ],
)
def test_the_model_tells_finished_turns_from_unfinished(model, text, finished):
    prompt = prompt_for(model, text)
    logits = finish(follow(model.new_cache(), prompt.tokens, ending.positions(model.chat, prompt)))
    doubt = ending.read(model.chat, logits).doubt(Transcript(text))
    assert doubt <= ending.AFTERTHOUGHT if finished else doubt > 0.85
