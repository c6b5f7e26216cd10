"""One space of a search index, with short ways to write to it and ask it."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass

from hosting.storage.database import Database
from memory.search.index import Document, SearchIndex
from memory.settings import EmbeddingSettings


@dataclass
class Store:
    database: Database
    index: SearchIndex
    space: str = "notes"

    def beside(self, space):
        return Store(self.database, self.index, space)

    async def put(self, *documents, kind="note", background=False, **texts):
        """Each keyword argument is a document's id and its text."""
        plain = [Document(id, kind, text, [text], background) for id, text in texts.items()]
        await self.database.write(self.index.put, self.space, [*documents, *plain])
        self.index.wake()

    async def remove(self, *ids):
        await self.database.write(self.index.remove, self.space, ids)

    async def search(self, query, limit=10, **options):
        return await self.index.search(self.space, query, limit=limit, **options)

    async def ids(self, query, **options):
        return [hit.id for hit in (await self.search(query, **options)).hits]

    async def embedded(self, count):
        """Waits, without searching, until this many documents have vectors."""
        async with asyncio.timeout(60):
            while sum((await self.index.stats(self.space)).values()) != count:
                await asyncio.sleep(0.02)


@asynccontextmanager
async def open_store(database, settings=None):
    """With no settings, it searches by keyword alone."""
    async with SearchIndex(database, settings or EmbeddingSettings(enabled=False)) as index:
        yield Store(database, index)
