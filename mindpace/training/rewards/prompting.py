"""The judges' prompts: Jinja files, any of which a user's folder may replace."""

from pathlib import Path

from jinja2 import StrictUndefined, Template, TemplateError, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from mindpace.errors import MindpaceError
from mindpace.training.rewards.stored import read_small

SHIPPED = Path(__file__).with_name("prompts")

_ENVIRONMENT = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined)


class Prompts:
    def __init__(self, folder: Path | str | None = None) -> None:
        """A file in `folder` replaces the shipped one of its name. One with a new name is for a reward of your own."""
        self._files = _files(SHIPPED)
        if folder is not None:
            if not (own := _files(Path(folder))):
                raise MindpaceError(f"{folder} is not a folder with .jinja files, such as {', '.join(self._files)}")
            self._files |= own
        self._templates = {name: _compile(file) for name, file in self._files.items()}

    def render(self, prompt: str, /, **fields: object) -> str:
        name = f"{prompt}.jinja"
        if name not in self._files:
            raise MindpaceError(f"there is no prompt {name}")
        try:
            return self._templates[name].render(fields).strip()
        except (TemplateError, TypeError, ArithmeticError) as error:
            raise MindpaceError(f"{self._files[name]}: {error}") from error


def _files(folder: Path) -> dict[str, Path]:
    return {file.name.lower(): file for file in sorted(folder.glob("[!.]*")) if file.suffix.lower() == ".jinja"}


def _compile(file: Path) -> Template:
    try:
        parsed = _ENVIRONMENT.parse(read_small(file))
        if file.stem.lower() != "system" and "label" not in meta.find_undeclared_variables(parsed):
            raise MindpaceError(f"{file} must ask for a verdict that starts with {{{{ label }}}}:")
        return _ENVIRONMENT.from_string(parsed)
    except (TemplateError, RecursionError) as error:
        raise MindpaceError(f"{file} is not a Jinja template: {error}") from error
