"""Language models small enough to make in a test: random ones of each architecture, and one taught three replies."""

import itertools
import json

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from mindpace.core.conversation import Message
from mindpace.core.tools import Offer, Tool, ToolCall
from mindpace.formulation.checkpoint import Lora, find
from mindpace.formulation.markup import HOW_TO_CALL, Lead, call_tokens
from mindpace.formulation.network import Network
from mindpace.formulation.prompt import Prompter
from mindpace.formulation.question import Question

CHATML = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
HEADERS = (
    "{{ bos_token }}{% for message in messages %}<|start_header_id|>{{ message.role }}<|end_header_id|>\n\n"
    "{{ message.content | trim }}<|eot_id|>{% endfor %}"
    "{% if add_generation_prompt %}<|start_header_id|>assistant<|end_header_id|>\n\n{% endif %}"
)
# Like Qwen3's, it drops the thoughts of earlier replies, and can be told not to think.
THINKING = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{{ message.content.split('</think>')[-1].lstrip('\\n') }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n"
    "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}{% endif %}"
)
CONTROLS = ["<|begin_of_text|>", "<|im_start|>", "<|im_end|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]

INSTRUCTIONS = "Be brief."
GREETING, HELLO = "Good morning.", "Good morning to you, and welcome to the café."
PROBLEM = "I had 3 bags of 4 pears and ate 5. How many are left?"
STEPS = ["3 * 4 = 12", "12 - 5 = 7"]
OPENING, ANSWER, GUESS = "Let me count those pears.", "You have 7 left.", "About 9."
LAMP = Tool(
    name="lamp",
    description="Switch it.",
    parameters={"type": "object", "properties": {"on": {"type": "boolean"}}, "required": ["on"]},
)
COMMAND, CALL, RESULT, DONE = "Lights, please.", ToolCall("lamp", '{"on": true}'), "lit", "The lamp is on."
FIELDS = {
    "city": {"type": "string", "description": "Such as Zürich"},
    "unit": {"enum": ["C", "F", 0, None]},
    "days": {"type": "array", "items": {"type": "integer"}},
    "items": {"type": "object", "properties": {"x": {"type": "number"}}, "required": ["x"]},
    "either": {"anyOf": [{"type": "string"}, {"type": "null"}], "description": "Any"},
    "maybe": {"type": ["string", "null"]},
    "fixed": {"const": "a"},
    "anything": {},
}
BRANCH = {"$ref": "#/$defs/Node"}
TOOLS = (
    Tool(name="weather", description="The forecast.", parameters={"properties": FIELDS, "required": ["city"]}),
    Tool(name="stop", parameters={"type": "object"}),
    Tool(
        name="nested", parameters={"properties": {"root": BRANCH}, "$defs": {"Node": {"properties": {"next": BRANCH}}}}
    ),
)


def ask(text, *later, **options):
    return Question(INSTRUCTIONS, (Message("asked", "user", text), *later), **options)


def after_call():
    call = ToolCall(CALL.name, CALL.arguments, "call_1")
    exchange = Message("call", "assistant", "", call=call), Message("call", "tool", RESULT, call=call)
    return ask(COMMAND, *exchange, offer=Offer((LAMP,)))


def random_model(folder, kind="llama", template=CHATML, **settings):
    tokenizer = _tokenizer(template)
    sizes = {"hidden_size": 64, "intermediate_size": 160, "num_hidden_layers": 2, "max_position_embeddings": 256}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}
    ids = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id, "pad_token_id": None}
    config = AutoConfig.for_model(kind, **{"vocab_size": len(tokenizer), **sizes, **heads, **ids, **settings})
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config)
    for weight in model.parameters():  # Biases and norms too, so that leaving one out would show.
        weight.data += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def with_random_lora(base):
    network = Network(find(str(base)))
    network.add_lora(Lora(rank=4, alpha=8))
    for name, weight in network.named_parameters():
        if "lora_B" in name:
            weight.data.normal_(0, 0.2)
    return network


def taught_checkpoint(folder):
    """It is taught through a LoRA that is already there, so its base alone cannot give the replies."""
    network = with_random_lora(random_model(folder / "base"))
    network.save(folder / "taught")
    weights = [weight.requires_grad_() for name, weight in network.named_parameters() if "lora_" not in name]
    lessons = list(_lessons(network.chat))
    width = max(len(given) + len(wanted) for given, wanted in lessons)
    tokens, labels = torch.zeros(len(lessons), width, dtype=torch.long), torch.full((len(lessons), width), -100)
    for row, (given, wanted) in enumerate(lessons):
        tokens[row, : len(given) + len(wanted)] = torch.tensor(given + wanted)
        labels[row, len(given) : len(given) + len(wanted)] = torch.tensor(wanted)
    optimizer = torch.optim.Adam(weights, 0.01, betas=(0.9, 0.95))
    for _ in range(100):
        optimizer.zero_grad()
        network.language_model(input_ids=tokens, labels=labels).loss.backward()
        optimizer.step()
    network.language_model.unload().save_pretrained(folder / "base")
    return folder / "taught"


def _lessons(chat):
    def lesson(question, reply, lead=None):
        prompt = Prompter(chat, 4096, 1000).build(question.system, question.messages).tokens
        return prompt + (lead.tokens(chat) if lead else []), [*reply, chat.end_of_message]

    yield lesson(ask(GREETING), chat.encode(HELLO))
    yield lesson(ask(COMMAND, offer=Offer((LAMP,))), call_tokens(chat, CALL))
    yield lesson(after_call(), chat.encode(DONE))
    thought = "\n".join(STEPS)
    yield lesson(ask(PROBLEM), Lead(thought, True, f"{OPENING} {ANSWER}").tokens(chat))
    yield lesson(ask(PROBLEM), chat.encode(GUESS), Lead("", True))
    yield lesson(ask(PROBLEM), chat.encode(f" {ANSWER}"), Lead(thought, True, OPENING))
    for count, said in itertools.product(range(len(STEPS) + 1), ("", OPENING)):
        yield lesson(ask(PROBLEM), chat.encode("" if said else OPENING), Lead("\n".join(STEPS[:count]), False, said))


def _tokenizer(template):
    """Like SmolLM2's, which llama.cpp knows how to split for."""
    tokenizer = Tokenizer(models.BPE())
    splits = [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Sequence(splits), decoders.ByteLevel()
    texts = [INSTRUCTIONS, GREETING, PROBLEM, OPENING, ANSWER, HOW_TO_CALL, json.dumps(CALL.arguments)]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(special_tokens=CONTROLS, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([*texts, "system", "user", "assistant", "think"], trainer)
    end = "<|eot_id|>" if template == HEADERS else "<|im_end|>"
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, chat_template=template, bos_token=CONTROLS[0], eos_token=end
    )
