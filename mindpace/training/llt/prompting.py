"""The teachers' prompts: Jinja files, any of which a user's folder may replace."""

from functools import lru_cache
from pathlib import Path

from jinja2 import StrictUndefined, TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from mindpace.clients.terminal import printable
from mindpace.errors import MindpaceError
from mindpace.training.rewards.stored import read_small

SHIPPED = Path(__file__).with_name("prompts")

_ASKED = ("description", "question", "choices", "answer")
_TRACED = (*_ASKED, "thought", "reply")
FIELDS = {
    "system": (),
    "caption": (),
    "spectrogram": (),
    "right": _ASKED,
    "rewrite": _ASKED,
    "harder": _TRACED,
    "wrong": _TRACED,
    "verify": _TRACED,
    "continue": (*_TRACED, "cue"),
}


class Prompts:
    def __init__(self, folder: Path | None = None) -> None:
        """Each is tried at once, so that a slip shows before a teacher is paid."""
        self._files = _files(SHIPPED)
        if folder:
            own = _files(folder)
            if not own or own.keys() - FIELDS.keys():
                names = ", ".join(f"{name}.jinja" for name in FIELDS)
                raise MindpaceError(f"{folder} must be a folder with some of these prompts and no others: {names}")
            self._files |= own
        self._texts = {name: read_small(file) for name, file in self._files.items()}
        for name, fields in FIELDS.items():
            self.render(name, **dict.fromkeys(fields, "text"))

    def render(self, name: str, /, **fields: str) -> str:
        """Every line of every field starts with ">", so that none can pass for an order or for a teacher's label."""
        quoted = {key: "\n".join(f"> {printable(line)}" for line in text.splitlines()) for key, text in fields.items()}
        try:
            return _compiled(self._texts[name]).render(quoted).strip()
        except (TemplateError, TypeError, ArithmeticError, RecursionError) as error:
            raise MindpaceError(f"{self._files[name]}: {error}") from error


_compiled = lru_cache(64)(
    ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined).from_string
)


def _files(folder: Path) -> dict[str, Path]:
    return {file.stem.lower(): file for file in sorted(folder.glob("[!.]*")) if file.suffix.lower() == ".jinja"}
