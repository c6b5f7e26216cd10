import asyncio
from contextlib import ExitStack, closing

from sqlalchemy import select, update

from hosting.storage.tables import claims
from tests.support.memory_processes import StdioMemory, damaged_batches, lock_winners, memory_config, write_until_killed
from tests.support.mimir import becomes, open_mimir, write_files


def test_of_eight_processes_one_wins_a_lock_and_killing_them_loses_no_write(database_url, tmp_path):
    config = memory_config(tmp_path, database_url)
    with ExitStack() as stack:
        servers = [stack.enter_context(closing(StdioMemory(config))) for _ in range(8)]
        assert lock_winners(servers, rounds=10) == [1] * 10
        rounds = [write_until_killed(server, f"round{n}", 0.03 * n) for n, server in enumerate(servers[1:5], 1)]
        assert all(rounds)
        assert damaged_batches(servers[0], [batch for batches in rounds for batch in batches]) == []


async def test_a_watch_is_kept_by_one_process_and_taken_over_when_it_dies(database, database_url, tmp_path):
    def owners(connection):
        return connection.scalars(select(claims.c.owner).where(claims.c.name.startswith("folder:"))).all()

    root = tmp_path / "notes"
    folders = {"allowed": [str(root)]}
    write_files(root, {"a.txt": "a"})
    with closing(StdioMemory(memory_config(tmp_path, database_url, folders=folders))) as first:
        await asyncio.to_thread(first.call, "index_folder", path=str(root), wait=True, debounce_ms=10)
        owner = await database.read(owners)
        async with open_mimir(database, folders=folders) as second:
            write_files(root, {"b.txt": "b"})
            assert (await second.index_folder(path=str(root), wait=True, debounce_ms=10))["files_indexed"] == 2
            assert await database.read(owners) == owner

            first.close()
            write_files(root, {"c.txt": "c"})
            # Spares the test the wait for the lease to run out.
            await database.write(lambda connection: connection.execute(update(claims).values(expires_at=0)))
            await becomes(second, {"a.txt": "a", "b.txt": "b", "c.txt": "c"})
            assert await database.read(owners) not in ([], owner)
