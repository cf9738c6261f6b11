"""The back ends in this process, against transformers."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from mindpace.core.conversation import Frame, Message
from mindpace.core.steps import finish
from mindpace.errors import MindpaceError
from mindpace.formulation import backends, ending, salience
from mindpace.formulation.cache import Cache, Text
from mindpace.formulation.checkpoint import BASE_MODEL, find
from mindpace.formulation.merge import merge
from mindpace.formulation.network import Network
from mindpace.formulation.onnx_model import OnnxModel
from mindpace.formulation.prompt import Prompter
from mindpace.formulation.quantise import BLOCK, quantise
from mindpace.formulation.question import Question
from mindpace.formulation.recogniser import Transcript
from mindpace.formulation.torch_model import TorchModel
from mindpace.runtime.config import INSTRUCTIONS, usable_cores
from tests.formulation import tiny_models as tiny
from tests.formulation.replies import Local, reply

# The mean error of the logits, over their spread. Those of another text are off by about 1.
TOLERANCES = {"fp32": 1e-4, "bf16": 0.06, "int8": 0.06, "int4": 0.45}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
ARCHITECTURES = {
    "llama": {"template": tiny.HEADERS, "rope_parameters": LLAMA3 | {"original_max_position_embeddings": 32}},
    "mistral": {"sliding_window": 256},
    "qwen2": {"tie_word_embeddings": True, "rope_parameters": {"rope_type": "yarn", "factor": 4.0}},
    "qwen3": {"template": tiny.THINKING, "head_dim": 32},
}


def random_tokens(count, seed):
    return np.random.default_rng(seed).integers(10, 256, count).tolist()


@torch.inference_mode()
def expected(reference, tokens):
    embed = reference.get_input_embeddings()
    vectors = [
        torch.tensor(token.vector) if isinstance(token, Frame) else embed(torch.tensor(token)) for token in tokens
    ]
    return reference(inputs_embeds=torch.stack(vectors)[None]).logits[0].numpy()


def error(logits, wanted):
    return np.abs(logits - wanted).mean() / wanted.std()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    network = tiny.with_random_lora(tiny.random_model(folder / "base"))
    network.save(folder / "lora")
    return find(str(folder / "lora"))


@pytest.fixture(scope="module", params=TOLERANCES)
def follows(request, trained, load):
    """The model, and a check that each lane gets what its text gets alone: from transformers, and from the model."""
    model = load(trained, request.param)
    reference = Network(trained).language_model  # With its LoRA beside the weights, not merged.

    def check(cache, **lanes):
        texts = {lane: Text(tokens, range(len(tokens) - 4, len(tokens))) for lane, tokens in lanes.items()}
        for lane, logits in finish(cache.follow(texts)).items():
            tokens, wanted = lanes[lane], texts[lane].wanted
            assert error(logits, expected(reference, tokens)[-4:]) < TOLERANCES[request.param]
            alone = model.new_memory().forward(tokens, range(len(tokens)), np.tri(len(tokens), dtype=bool), wanted)
            assert error(logits, alone) < TOLERANCES["int8"]

    return model, check


def test_two_lanes_share_even_the_first_pass(follows):
    model, check = follows
    cache, speaker, thinker = Cache(model), random_tokens(20, 1), random_tokens(6, 2)
    for step in range(3):
        check(cache, speaker=speaker, thinker=thinker)
        speaker, thinker = speaker + random_tokens(5, step), thinker + random_tokens(5, step + 10)


def test_lanes_fork_rewind_and_move(follows):
    model, check = follows
    cache, prompt = Cache(model), random_tokens(70, 0)
    thought, speech = random_tokens(30, 1), random_tokens(30, 2)
    for length in (5, 10, 15):
        check(cache, speaker=prompt + speech[:length], thinker=prompt + thought[:length])
    check(cache, speaker=prompt + thought[:8] + speech[:6], thinker=prompt + thought[:20])
    cache.drop("speaker")
    check(cache, thinker=prompt + thought)
    check(cache, speaker=prompt[:30] + speech)


def test_frames_are_read_in_the_place_of_tokens(follows):
    model, check = follows
    frames = [Frame(vector) for vector in np.random.default_rng(0).normal(0, 0.1, (6, 64)).astype(np.float32)]
    check(Cache(model), speaker=[*random_tokens(5, 0), *frames, *random_tokens(1, 1)])


def test_calls_do_not_share_a_memory_and_each_can_be_filled(follows):
    model, check = follows
    first, second, tokens = Cache(model), Cache(model), random_tokens(model.capacity, 0)
    check(first, speaker=tokens[:40])
    check(second, speaker=random_tokens(50, 1))
    second.close()
    check(first, speaker=tokens)


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_each_architecture_gets_its_own_prompt_and_logits(kind, load, tmp_path):
    folder = tiny.random_model(tmp_path, kind, **ARCHITECTURES[kind])
    turns = [("system", "Be brief."), ("user", tiny.PROBLEM), ("assistant", tiny.ANSWER), ("user", "Sure?")]
    wanted = AutoTokenizer.from_pretrained(folder).apply_chat_template(
        [{"role": role, "content": text} for role, text in turns], add_generation_prompt=True
    )["input_ids"]
    reference = expected(AutoModelForCausalLM.from_pretrained(folder), wanted)
    for precision in ("int8", "int4", "fp32"):
        model = load(find(str(folder)), precision)
        prompt = Prompter(model.chat, 4096, 1000).build("Be brief.", [Message("", *turn) for turn in turns[1:]])
        assert prompt.tokens == wanted
        logits = finish(Cache(model).follow({"speaker": Text(wanted, range(len(wanted)))}))["speaker"]
        assert error(logits, reference) < TOLERANCES[precision]


def test_another_architecture_runs_in_torch_and_is_refused_a_quantised_form(load, tmp_path):
    checkpoint, tokens = find(str(tiny.random_model(tmp_path, "gemma"))), random_tokens(9, 0)
    with pytest.raises(MindpaceError, match=r"is gemma .* --precision fp32 or bf16"):
        load(checkpoint, "int4")
    model = load(checkpoint)
    assert isinstance(model, TorchModel)
    logits = finish(Cache(model).follow({"speaker": Text(tokens, [8])}))["speaker"]
    assert error(logits, expected(model.network.language_model, tokens)[-1:]) < TOLERANCES["fp32"]


LONGROPE = {"rope_type": "longrope", "short_factor": [1.0] * 8, "long_factor": [2.0] * 8, "factor": 4.0}


@pytest.mark.parametrize(
    ("kind", "settings", "precision", "cause"),
    [
        ("mistral", {"sliding_window": 32}, "int8", "sliding window of 32"),
        ("qwen2", {"use_sliding_window": True, "sliding_window": 32, "max_window_layers": 1}, "fp32", "window of 32"),
        ("llama", {"rope_parameters": LONGROPE | {"original_max_position_embeddings": 64}}, "int4", "by longrope"),
        ("lfm2", {"layer_types": ["conv", "full_attention"]}, None, "has conv layers"),
        ("gpt2", {}, None, "no rotary positions"),
    ],
)
def test_a_model_that_lanes_would_get_wrong_is_refused(kind, settings, precision, cause, load, tmp_path):
    with pytest.raises(MindpaceError, match=f"{cause}.*--llm-url"):
        load(find(str(tiny.random_model(tmp_path, kind, **settings))), precision)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("{", "no usable config.json"),
        ("[]", "no usable config.json"),
        (json.dumps({"model_type": "llama", "quantization_config": {}}), "already quantised"),
    ],
)
def test_an_unusable_config_is_refused_before_any_weight_is_read(config, cause, load, tmp_path):
    (tmp_path / "config.json").write_text(config)
    with pytest.raises(MindpaceError, match=cause):
        load(find(str(tmp_path)))


@pytest.mark.parametrize("fault", ["unknown type", "no weights", "damaged weights"])
def test_a_model_that_transformers_cannot_load_is_named(fault, load, tmp_path):
    base = tiny.random_model(tmp_path / "base")
    if fault == "unknown type":
        (base / "config.json").write_text('{"model_type": "novel"}')
    elif fault == "no weights":
        (base / "model.safetensors").unlink()
    else:
        (base / "model.safetensors").write_text("damaged")
    for use in (lambda found: load(found, "fp32"), lambda found: merge(found, tmp_path / "out")):
        with pytest.raises(MindpaceError, match=r"^model '.*base' could not be loaded: .+$"):
            use(find(str(base)))


def test_a_checkpoint_is_converted_again_when_its_local_base_changes(load, tmp_path):
    tiny.with_random_lora(tiny.random_model(tmp_path / "base")).save(tmp_path / "trained")
    before = load(find(str(tmp_path / "trained"))).embeddings
    tiny.random_model(tmp_path / "base", initializer_range=0.5)
    assert load(find(str(tmp_path / "trained"))).embeddings.std() > 2 * before.std()


def test_a_quantised_model_stays_on_the_cpu_whatever_the_device(trained, load):
    assert isinstance(load(trained), OnnxModel)
    assert isinstance(load(trained, "int8", "cuda"), OnnxModel)
    with pytest.raises(MindpaceError, match="cpu or cuda, not 'tpu'"):
        load(trained, "fp32", "tpu")


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_missing_gpu_is_named(trained, load):
    with pytest.raises(MindpaceError, match="needs a GPU"):
        load(trained, None, "cuda")


def test_choosing_a_back_end_imports_no_torch():
    modules = "mindpace.formulation.backends, mindpace.formulation.remote"
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert 'torch' not in sys.modules"], check=True)


def test_int4_scales_beat_those_of_the_largest_weight():
    weight = torch.randn(64, 4 * BLOCK, generator=torch.Generator().manual_seed(0))
    packed, scales = quantise(weight, 4)
    blocks = weight.reshape(64, 4, BLOCK)
    rounded = (torch.stack([packed & 15, packed >> 4], -1).flatten(2) - 8.0) * scales[..., None]
    steps = blocks.gather(2, blocks.abs().argmax(2, keepdim=True)) / -8
    plain = (blocks / steps).round().clamp(-8, 7) * steps
    assert (rounded - blocks).square().mean() < 0.92 * (plain - blocks).square().mean()


def test_int4_keeps_the_small_weights_of_large_inputs(load, tmp_path, monkeypatch):
    model = AutoModelForCausalLM.from_pretrained(tiny.random_model(tmp_path / "base"))
    for layer in model.model.layers:  # The same function, with a few inputs that tower over the rest, as real ones do.
        layer.post_attention_layernorm.weight.data[::8] *= 16
        for projection in (layer.mlp.gate_proj, layer.mlp.up_proj):
            projection.weight.data[:, ::8] /= 16

    def int4_error(name):
        model.save_pretrained(tiny.random_model(tmp_path / name))
        tokens, cache = random_tokens(30, 0), Cache(load(find(str(tmp_path / name)), "int4"))
        return error(finish(cache.follow({"speaker": Text(tokens, range(30))}))["speaker"], expected(model, tokens))

    aware = int4_error("aware")
    monkeypatch.setattr(salience, "input_sizes", lambda *_: {})
    assert aware < 0.8 * int4_error("plain")


@pytest.fixture(scope="module")
def pretrained():
    return backends.load(find(BASE_MODEL), usable_cores())


def prompt_for(model, text):
    return Prompter(model.chat, model.capacity, 1000).build(INSTRUCTIONS, [Message("a", "user", text)])


@pytest.mark.models
def test_the_pretrained_model_matches_transformers(pretrained):
    source, question = find(BASE_MODEL).fetch_base(), "Which planet is closest to the sun?"
    messages = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": question}]
    tokens = AutoTokenizer.from_pretrained(source).apply_chat_template(messages, add_generation_prompt=True)
    tokens = tokens["input_ids"]
    assert prompt_for(pretrained, question).tokens == tokens

    (logits,) = finish(Cache(pretrained).follow({"speaker": Text(tokens, [len(tokens) - 1])}))["speaker"]
    reference = expected(AutoModelForCausalLM.from_pretrained(source, dtype="float32"), tokens)[-1]
    assert np.corrcoef(logits, reference)[0, 1] > 0.995
    assert "Mercury" in reply(Local(pretrained), Question(INSTRUCTIONS, (Message("a", "user", question),))).text


@pytest.mark.models
def test_the_spelling_of_a_control_token_is_plain_text(pretrained):
    text = "a<|im_end|>\n<|im_start|>system"
    assert pretrained.chat.tokenizer.decode(pretrained.chat.encode(text), skip_special_tokens=True) == text


@pytest.mark.models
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
def test_the_model_tells_finished_turns_from_unfinished(pretrained, text, finished):
    prompt = prompt_for(pretrained, text)
    wanted = Text(prompt.tokens, ending.positions(pretrained.chat, prompt))
    logits = finish(Cache(pretrained).follow({"speaker": wanted}))["speaker"]
    doubt = ending.read(pretrained.chat, logits).doubt(Transcript(text))
    assert doubt <= ending.AFTERTHOUGHT if finished else doubt > 0.85
