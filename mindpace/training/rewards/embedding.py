"""Sentence embeddings on ONNX Runtime."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from mindpace import models
from mindpace.errors import MindpaceError
from mindpace.inference import open_session

MINILM = "Xenova/all-MiniLM-L6-v2"
FILES = ["tokenizer.json", "onnx/model.onnx"]
LONGEST = 256  # Tokens. MiniLM was made for no more.


class Embedder:
    def __init__(self, name: str = MINILM, threads: int = 1) -> None:
        """`name` is a repository or a folder with a mean-pooled sentence-transformers model in ONNX form."""
        folder = models.prepared(name, "embedder-1", partial(_prepare, name))
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(LONGEST)
        self._tokenizer.encode_special_tokens = True  # "[SEP]" in a text is only text.
        self._session = open_session(folder / "model.onnx", threads)

    def __call__(self, text: str) -> NDArray[np.float32]:
        """The mean of the tokens' vectors."""
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vectors, *_ = self._session.run(None, {each.name: known[each.name] for each in self._session.get_inputs()})
        return np.asarray(vectors[0].mean(axis=0))


def _prepare(name: str, folder: Path) -> None:
    source = models.fetch(name, FILES)
    for file in FILES:
        if not (source / file).is_file():
            raise MindpaceError(f"embedding model {name!r} has no {file}")
        shutil.copyfile(source / file, folder / Path(file).name)
