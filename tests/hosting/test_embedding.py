"""What the memory and function search share: the encoder, and the vectors kept by their text."""

import asyncio
import gc

from hosting.embedding import kept
from hosting.embedding.encoder import Encoder
from hosting.embedding.local import LocalModel
from memory.settings import DEFAULT_MODEL


async def test_two_users_of_a_model_load_it_once():
    def encoders():
        return sum(type(thing) is Encoder for thing in gc.get_objects())

    gc.collect()
    before = encoders()
    models = [LocalModel(DEFAULT_MODEL, None) for _ in range(2)]
    await asyncio.gather(*(model.load() for model in models))
    await models[0].close()
    assert (await models[1].embed(["still there"])).shape == (1, 384)
    assert encoders() <= max(before, 1)


async def test_a_vector_is_found_by_its_model_and_text(database):
    vectors = {f"text {number}": bytes([number % 256]) * 8 for number in range(1200)} | {"nul \0 \ud800": b"odd"}
    await database.write(kept.keep, "a", vectors)
    await database.write(kept.keep, "b", {"text 1": b"first"})
    await database.write(kept.keep, "b", {"text 1": b"second"})
    assert await database.read(kept.load, "a", [*vectors, "unknown"]) == vectors
    assert await database.read(kept.load, "b", vectors) == {"text 1": b"second"}


async def test_the_vectors_kept_longest_ago_make_room(database, monkeypatch):
    monkeypatch.setattr(kept, "MOST_KEPT", 3)
    for text in "abcad":
        await database.write(kept.keep, "model", {text: b"vector"})
    assert set(await database.read(kept.load, "model", "abcd")) == set("acd")
