import pytest

from mindpace.core.conversation import Message
from mindpace.errors import MindpaceError
from mindpace.formulation.prompt import STALE_TEXTS, Prompter
from tests.scripted import ScriptedModel, byte_chat

MODEL = ScriptedModel(capacity=1024)


def talk(turns):
    return [Message(f"{role}{n}", role, f"{role} {n:02}") for n in range(turns) for role in ("user", "assistant")]


def text(prompt):
    return MODEL.chat.tokenizer.decode(prompt.tokens, skip_special_tokens=False)


def test_a_prompt_is_the_templates_rendering():
    prompt = Prompter(MODEL.chat, MODEL.capacity, 500).build(
        "Be kind.", [Message("a", "user", "Hi."), Message("b", "user", "You?")]
    )
    assert text(prompt) == "<|start|>system\nBe kind.<|end|>\n<|start|>user\nHi. You?<|end|>\n<|start|>assistant\n"
    assert prompt.tokens[prompt.text_end] == MODEL.chat.end_of_message


def test_trimming_forgets_old_turns_in_one_go_and_keeps_what_the_system_said():
    prompter, history = Prompter(MODEL.chat, MODEL.capacity, 300), [Message("s", "system", "Rule."), *talk(12)]
    prompter.trim("Be kind.", history[:15])
    assert "user 00" in text(prompter.build("Be kind.", history[:15]))
    prompter.trim("Be kind.", history)
    trimmed = text(prompter.build("Be kind.", history))
    assert trimmed.startswith("<|start|>system\nBe kind.\nRule.<|end|>\n<|start|>user\nuser 08")
    assert "assistant 11" in trimmed


def test_a_prompt_that_was_never_trimmed_still_fits():
    prompt = Prompter(MODEL.chat, MODEL.capacity, 300).build("Be kind.", talk(90))
    assert len(prompt.tokens) < MODEL.capacity
    assert text(prompt).startswith("<|start|>system\nBe kind.")
    assert "assistant 89" in text(prompt)


def test_texts_that_come_and_go_without_a_reply_do_not_pile_up():
    prompter = Prompter(MODEL.chat, MODEL.capacity, 300)
    for number in range(3 * STALE_TEXTS):
        assert f"turn {number}" in text(prompter.build("Be kind.", [Message("a", "user", f"turn {number}")]))
    assert len(prompter._encoded) <= STALE_TEXTS + 3


def test_instructions_that_cannot_fit_are_refused():
    with pytest.raises(MindpaceError, match="too long"):
        Prompter(MODEL.chat, MODEL.capacity, 300).build("x" * 1000, [])


@pytest.mark.parametrize("others", ["", "{{ raise_exception('no such role') }}"])
def test_roles_that_a_template_lacks_are_given_to_the_user(others):
    template = (
        "{% for m in messages %}{% if m.role in ['user', 'assistant'] %}{{ m.role[0] }}:{{ m.content }}<|end|>"
        f"{{% else %}}{others}{{% endif %}}{{% endfor %}}a:"
    )
    turns = [("user", "Time?"), ("assistant", "Wait."), ("tool", "noon"), ("system", "Say it.")]
    prompt = Prompter(byte_chat(template), 1024, 500).build("Be kind.", [Message("", *turn) for turn in turns])
    assert text(prompt) == "u:Be kind.\nTime?<|end|>a:Wait.<|end|>u:noon\nSay it.<|end|>a:"
