"""Runs a sentence encoder with mean pooling."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer, Truncation

from hosting.embedding.arrays import Floats

MAX_TOKENS = 256
# Larger batches are slower on a CPU: they hold more padding, and outgrow its cache.
BATCH_TOKENS = 256


class Encoder:
    """A tokenizer and an ONNX model. Making one and using it both block."""

    def __init__(self, tokenizer: Path, weights: Path) -> None:
        # Unless told otherwise before it starts, ONNX Runtime reports its use to Microsoft.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        self._tokenizer = Tokenizer.from_file(str(tokenizer)).compile()
        options = onnxruntime.SessionOptions()
        # Threads that spin between runs would take the processor from the gateway's own work.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        self._inputs = [node.name for node in self._session.get_inputs()]
        self._output = self._session.get_outputs()[0].name
        self._dimensions = self._run([self._tokenizer.encode("", padding=None).ids]).shape[1]

    def encode(self, texts: Sequence[str]) -> Floats:
        tokens = [self._tokenizer.encode(text, padding=None, truncation=Truncation(MAX_TOKENS)).ids for text in texts]
        vectors = np.empty((len(texts), self._dimensions), np.float32)
        for batch in _batches_of_like_length(tokens):
            vectors[batch] = self._run([tokens[index] for index in batch])
        return vectors

    def _run(self, tokens: list[list[int]]) -> Floats:
        ids = np.zeros((len(tokens), max(map(len, tokens))), np.int64)
        mask = np.zeros_like(ids)
        for row, text in enumerate(tokens):
            ids[row, : len(text)] = text
            mask[row, : len(text)] = 1
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        [states] = self._session.run([self._output], {name: inputs[name] for name in self._inputs})
        sums: Floats = np.einsum("btd,bt->bd", states, mask.astype(np.float32))
        return sums


def _batches_of_like_length(tokens: list[list[int]]) -> Iterator[list[int]]:
    longest_first = sorted(range(len(tokens)), key=lambda index: -len(tokens[index]))
    while longest_first:
        size = BATCH_TOKENS // len(tokens[longest_first[0]])
        yield longest_first[:size]
        del longest_first[:size]
