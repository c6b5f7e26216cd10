"""The tools for indexing folders."""

import msgspec

from hosting.toolset import Json
from memory.folders.service import Folders
from memory.folders.watches import Options
from memory.globs import expanded
from memory.graph.tools.schemas import SUCCESS
from memory.tools import BOOLEAN, INTEGER, STRING, Tool, array, closed, integer, tool

HOUR_MS = 3_600_000
PATH = STRING | {"maxLength": 4096}

WATCH = closed(
    {
        "watch_id": STRING,
        "folder": STRING,
        "recursive": BOOLEAN,
        "files_indexed": INTEGER,
        "files_skipped": INTEGER,
        "skipped?": array(closed({"path": STRING, "reason": STRING})),
        "last_update": STRING,
        "active": BOOLEAN,
        "indexing": BOOLEAN,
        "error?": STRING,
    }
)


def folder_tools(folders: Folders) -> list[Tool]:
    async def index(arguments: Json) -> Json:
        patterns = {key: expanded(arguments.get(key, []), key) for key in ("file_patterns", "ignore_patterns")}
        options = msgspec.convert(arguments | patterns, Options)
        return {
            "status": "success",
            **await folders.index(arguments["path"], options, wait=arguments.get("wait", False)),
        }

    async def remove(arguments: Json) -> Json:
        return {"status": "success", **await folders.remove(arguments["path"])}

    outcome = {"status": SUCCESS, "path": STRING}
    return [
        tool(
            "index_folder",
            "Index a folder's files for search, and watch it for changes. The operator must have allowed the folder.",
            {
                "path": PATH,
                "recursive?": BOOLEAN | {"default": True},
                "debounce_ms?": integer(0, HOUR_MS, Options().debounce_ms),
                "file_patterns?": array(PATH) | {"description": "Globs."},
                "ignore_patterns?": array(PATH),
                "generate_embeddings?": BOOLEAN,
                "wait?": BOOLEAN | {"description": "Answer when the files are indexed, not at once."},
            },
            "changes",
            closed(outcome | {"files_indexed": INTEGER, "elapsed_ms": INTEGER, "message": STRING}),
            index,
        ),
        tool(
            "remove_folder",
            "Stop watching a folder, and delete its files' nodes, but for those that were edited or linked.",
            {"path": PATH},
            "changes",
            closed(outcome | {"files_removed": INTEGER, "chunks_removed": INTEGER, "nodes_kept": INTEGER}),
            remove,
        ),
        tool(
            "list_folders",
            "List the watched folders.",
            {"skipped?": BOOLEAN | {"description": "Name what was left out, and why."}},
            "reads",
            closed({"watches": array(WATCH), "total": INTEGER}),
            lambda arguments: folders.listing(name_skipped=arguments.get("skipped", False)),
        ),
    ]
