"""Writes a tool call under a grammar, so that its name is an offered one and its arguments fit the schema."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from llguidance import LLMatcher, LLParserLimits, LLTokenizer
from tokenizers import Tokenizer

from mindpace.core.tools import Offer, Tool, ToolCall
from mindpace.errors import MindpaceError
from mindpace.formulation.call_grammar import call_grammar
from mindpace.formulation.chat import ChatFormat
from mindpace.formulation.language_model import Logits

UNUSED_END = "<\n>"  # No JSON on one line holds it.
_PLACE = re.compile(r"^at \d+\(\d+\): (failed to compile JSON schema: )?|\n +\d+ \| .*", re.DOTALL)


class CallWriter:
    """Writes the JSON between the tags, spelled as `markup.call_tokens` spells it."""

    def __init__(self, chat: ChatFormat, offer: Offer) -> None:
        self.result: ToolCall | None = None
        self._vocabulary = vocabulary(chat)
        self._controls = [token for token, added in chat.tokenizer.get_added_tokens_decoder().items() if added.special]
        self._matcher = _compiled(chat, call_grammar(offer.allowed)).deep_copy()
        self._tokens: list[int] = []

    def choose(self, logits: Logits) -> list[int]:
        """The likeliest token that the grammar allows, and those that must follow it."""
        allowed = np.flatnonzero(np.frombuffer(self._matcher.compute_logit_bias(), np.uint8)[: len(logits)])
        allowed = allowed[np.isin(allowed, self._controls, invert=True)]
        tokens = [int(allowed[logits[allowed].argmax()])] if len(allowed) else []
        self._matcher.consume_tokens(tokens)
        # These stop short of any token that could run on into the next choice, so the split stays the natural one.
        forced = self._matcher.compute_ff_tokens()
        self._matcher.consume_tokens(forced)
        tokens += forced
        if self._matcher.is_error() or not tokens:
            raise MindpaceError(f"no call can be written that fits the tool's schema: {_reason(self._matcher)}")
        self._tokens += tokens
        if self._matcher.is_accepting():
            name, _, arguments = self._vocabulary.decode_str(self._tokens).partition(', "arguments": ')
            self.result = ToolCall(json.loads(f"{name}}}")["name"], arguments[:-1])
        return tokens


def check_tools(chat: ChatFormat, tools: Sequence[Tool]) -> None:
    """Compile their grammar for later, or say which cannot be enforced. Other threads run meanwhile."""
    if not tools or not (whole := _compiled(chat, call_grammar(tools))).is_error():
        return
    for tool in tools:
        if (matcher := _compiled(chat, call_grammar([tool]))).is_error():
            raise MindpaceError(f"the parameters of {tool.name!r} cannot be enforced: {_reason(matcher)}")
    raise MindpaceError(f"together, the tools are too complex to enforce: {_reason(whole)}")


@lru_cache(2)
def vocabulary(chat: ChatFormat) -> LLTokenizer:
    """Building it holds up every thread, so a server asks for it before the first call."""
    # As in `ChatFormat.encode`, the spelling of a control token is ordinary text. llguidance insists on an end token.
    plain = Tokenizer.from_str(json.dumps(json.loads(chat.tokenizer.to_str()) | {"added_tokens": []}))
    plain.add_special_tokens([UNUSED_END])
    return LLTokenizer(plain.to_str(), eos_token=plain.token_to_id(UNUSED_END), slices=LLTokenizer.json_slices())


@lru_cache(16)
def _compiled(chat: ChatFormat, grammar: str) -> LLMatcher:
    return LLMatcher(vocabulary(chat), grammar, log_level=0, limits=LLParserLimits(verbose_errors=False))


def _reason(matcher: LLMatcher) -> str:
    """Without the place in the grammar, which the client never wrote, or advice on options that it cannot set."""
    reason = _PLACE.sub("", matcher.get_error()).partition(". Enable ")[0]
    return " ".join(reason.split())[:300]
