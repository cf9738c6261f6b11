"""A model's chat format: messages to tokens, with no way for text to become a control token."""

import json
import time
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NoReturn

from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer

from mindpace.core.thoughts import OPEN
from mindpace.errors import MindpaceError

SLOT = "MINDPACE0TEXT"  # Stands for each message's text while the template is rendered.


class ChatFormat:
    def __init__(self, tokenizer: dict[str, Any], template: str, variables: dict[str, Any]) -> None:
        self.tokenizer = Tokenizer.from_str(json.dumps(tokenizer))
        self._plain = Tokenizer.from_str(json.dumps({**tokenizer, "added_tokens": []}))
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        helpers = {"raise_exception": _refuse, "strftime_now": time.strftime}
        self._template = environment.from_string(template, globals={**variables, **helpers})
        self.markup = lru_cache(64)(lambda text: self.tokenizer.encode(text, add_special_tokens=False).ids)
        self.end_of_message: int = self.joints(["user"])[-1][0]
        self.end_of_reply: int = self.joints(["user", "assistant", "user"])[-2][0]
        eos = self.tokenizer.token_to_id(variables.get("eos_token", ""))
        self.stops = {self.end_of_message, self.end_of_reply, eos} - {None}
        self._takes = {
            ("system", True): self._renders(["system", "user"]),
            ("system", False): self._renders(["user", "assistant", "system", "user"]),
            ("tool", False): self._renders(["user", "assistant", "tool", "assistant", "user"]),
        }

    @classmethod
    def load(cls, folder: Path, chat: dict[str, Any] | None = None) -> "ChatFormat":
        """`chat` is what `read_template` gives. A prepared model keeps it in chat.json."""
        chat = chat or json.loads((folder / "chat.json").read_bytes())
        return cls(json.loads((folder / "tokenizer.json").read_bytes()), chat["template"], chat["variables"])

    def encode(self, text: str) -> list[int]:
        """Tokens for anyone's words. The spelling of a control token comes out as ordinary characters."""
        return list(self._plain.encode(text, add_special_tokens=False).ids)

    def role(self, role: str, *, leading: bool) -> str:
        """What the template has no place for is said by the user. `leading` means before anyone has spoken."""
        return role if self._takes.get((role, leading), True) else "user"

    def joints(self, roles: Sequence[str]) -> list[list[int]]:
        """The tokens before, between and after messages with these roles. The last ones ask for a reply."""
        messages = [{"role": role, "content": SLOT} for role in roles]
        rendered = self._template.render(messages=messages, add_generation_prompt=True)
        # Some templates open a thought themselves. Here that is left to the model, as the reply's first token.
        return [self.markup(joint) for joint in rendered.removesuffix(f"{OPEN}\n").split(SLOT)]

    def _renders(self, roles: Sequence[str]) -> bool:
        try:
            return len(self.joints(roles)) == len(roles) + 1
        except MindpaceError:
            return False


def read_template(source: Path) -> dict[str, Any]:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(source)
    if not tokenizer.chat_template:
        raise MindpaceError("the model has no chat template; use an instruction-tuned one")
    return {"template": tokenizer.get_chat_template(), "variables": tokenizer.special_tokens_map}


def _refuse(reason: str) -> NoReturn:
    raise MindpaceError(f"the model's chat template refuses this conversation: {reason}")
