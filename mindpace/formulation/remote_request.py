"""A question as the body of a chat completion. The same history gives the same bytes, for the server's prefix cache."""

import base64
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from mindpace.core.conversation import SILENCE, Frame, Message
from mindpace.core.tools import Offer, ToolCall
from mindpace.formulation.choices import Audio
from mindpace.formulation.markup import Lead
from mindpace.formulation.question import Question

Json = dict[str, Any]

HINTS = ("cache_prompt", "chat_template_kwargs")  # Beyond OpenAI's fields. A reply can do without them.
# The first character of what may be a control token: <|im_end|>, </s>, <think>, [INST].
_CONTROL = re.compile(r"<(?=[^\s<>]{1,64}>)|\[(?=/?g?[A-Z_]{3,32}\])")


def body(question: Question, audio: Audio) -> Json:
    return {
        "messages": list(_messages(question, audio)),
        "stream": True,
        "temperature": 0,
        "cache_prompt": True,
        "chat_template_kwargs": {"enable_thinking": question.think != "off"},
        **_tools(question.offer),
    }


def continued(request: Json, lead: Lead, limit: int, *, reasoning_field: bool) -> Json:
    """The request for a reply that goes on from `lead`. Its thought goes back the way that it came."""
    lead = replace(lead, thought=defused(lead.thought), said=defused(lead.said))
    start = {"role": "assistant", "content": lead.text}
    if reasoning_field:  # Without content, llama.cpp would go on with the thought.
        start |= {"reasoning": lead.lines, "reasoning_content": lead.lines, "content": lead.said or "\n"}
    request = request | {
        "messages": [*request["messages"], start],
        "continue_final_message": True,
        "add_generation_prompt": False,
    }
    if lead.finished:
        return request
    # The tools stay, so that the prompt starts alike, but a call must wait for the whole thought.
    return request | {"max_tokens": limit} | ({"tool_choice": "auto"} if "tools" in request else {})


def defused(text: str) -> str:
    """A server looks for control tokens in the whole prompt. With a space in it, a spelling is only text."""
    return _CONTROL.sub(r"\g<0> ", text)


def _messages(question: Question, audio: Audio) -> Iterator[Json]:
    messages = [Message("", "system", question.instructions), *question.messages]
    if messages[-1].role == "assistant" or not question.messages:  # Servers would continue it, or refuse.
        messages.append(Message("", "user", SILENCE))
    for role, group in groupby(messages, lambda message: message.role):
        run = list(group)
        if role == "tool":
            for result in run:
                yield {"role": role, "tool_call_id": result.call and result.call.id, "content": defused(result.text)}
            continue
        text = defused((" " if role == "user" else "\n").join(message.text for message in run).strip())
        sound = list(_sound(run, audio))
        calls = [_call(message.call) for message in run if message.call]
        content = [*sound, {"type": "text", "text": text}] if sound else text
        yield {"role": role, "content": content} | ({"tool_calls": calls} if calls else {})


def _sound(run: Sequence[Message], audio: Audio) -> Iterator[Json]:
    for message in run:
        if audio == "input_audio" and message.audio:
            yield {"type": audio, audio: {"data": base64.b64encode(message.audio).decode(), "format": "wav"}}
        elif audio == "prompt_embeds" and message.frames:
            yield {"type": audio, "data": base64.b64encode(_tensor_file(message.frames)).decode()}


def _tensor_file(frames: Sequence[Frame]) -> bytes:
    """[frames, hidden size] in torch's own format, the only one that vLLM reads. It casts to the model's type."""
    import torch

    file = io.BytesIO()
    torch.save(torch.stack([torch.as_tensor(frame.vector).cpu() for frame in frames]).float(), file)
    return file.getvalue()


def _call(call: ToolCall) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": defused(call.arguments)}}


def _tools(offer: Offer) -> Json:
    """llama.cpp takes no name as `tool_choice`, so a required tool is the only one offered."""
    functions = [
        {"name": tool.name, "description": defused(tool.description), "parameters": tool.parameters}
        for tool in offer.allowed
    ]
    tools = [{"type": "function", "function": function} for function in functions]
    return {"tools": tools, "tool_choice": "required" if offer.required else "auto"} if tools else {}
