"""A model's chat format: messages to tokens, with no way for text to become a control token."""

import json
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NoReturn

from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer

from mindpace.errors import MindpaceError

SLOT = "\0"  # Stands for each message's text while the template is rendered.


class ChatFormat:
    def __init__(self, tokenizer: dict[str, Any], template: str, variables: dict[str, Any]) -> None:
        self.tokenizer = Tokenizer.from_str(json.dumps(tokenizer))
        self._plain = Tokenizer.from_str(json.dumps({**tokenizer, "added_tokens": []}))
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        self._template = environment.from_string(template, globals={**variables, "raise_exception": _refuse})
        self._encode_markup = lru_cache(64)(lambda text: self.tokenizer.encode(text, add_special_tokens=False).ids)
        self.end_of_message: int = self.joints(["user"])[-1][0]
        self.stops = {self.end_of_message, self.tokenizer.token_to_id(variables.get("eos_token", ""))}

    @classmethod
    def load(cls, folder: Path) -> "ChatFormat":
        tokenizer, chat = (json.loads((folder / name).read_bytes()) for name in ("tokenizer.json", "chat.json"))
        return cls(tokenizer, chat["template"], chat["variables"])

    def encode(self, text: str) -> list[int]:
        """Tokens for anyone's words. The spelling of a control token comes out as ordinary characters."""
        return list(self._plain.encode(text, add_special_tokens=False).ids)

    def joints(self, roles: Sequence[str]) -> list[list[int]]:
        """The tokens before, between and after messages with these roles. The last ones ask for a reply."""
        messages = [{"role": role, "content": SLOT} for role in roles]
        rendered = self._template.render(messages=messages, add_generation_prompt=True, enable_thinking=False)
        return [self._encode_markup(joint) for joint in rendered.split(SLOT)]


def _refuse(reason: str) -> NoReturn:
    raise MindpaceError(f"the model's chat template refuses this conversation: {reason}")
