"""The playground's example scripts."""

from collections.abc import Sequence

from gateway.settings.servers import ServerConfig
from stubs.catalog import Catalog

# No example needs the embedding model, or changes what was there before.
PLAIN = """\
// A script is TypeScript. Only what it returns or logs reaches the model.
const orders = Array.from({ length: 1000 }, (_, n) => ({ id: n, total: (n * 37) % 250 }));
const large = orders.filter((order) => order.total > 200);
console.log("Looked at", orders.length, "orders");
return { large: large.length, first: large[0] };
"""

TODOS = """\
// Make a todo list in the bundled memory. Six calls are made, and one line comes back.
const { list } = await Mimir.todoList({ operation: "create", title: "Try Codeweir" });
const titles = ["Run a script", "Find it under Runs", "Connect a client"];
const made = await Promise.all(
  titles.map((title) => Mimir.todo({ operation: "create", title, list_id: list.id })),
);
await Mimir.todo({ operation: "complete", todo_id: made[0].todo.id });

const { stats } = await Mimir.todoList({ operation: "get_stats", list_id: list.id });
return `${stats.completed} of ${stats.total} done`;
"""

PROPOSAL = """\
// Propose a memory, as an agent would. It waits under Personal memory until you keep it.
const candidate = await Mimesis.mimesisProposeMemory({
  text: "Prefers short answers, with the result first.",
  rationale: "An example from the playground.",
  kind: "preference",
});
return candidate.status;
"""

PAUSE = """\
// An agent may not approve its own proposal, so the second call pauses the run for you.
const candidate = await Mimesis.mimesisProposeMemory({
  text: "Is trying out Codeweir.",
  rationale: "An example from the playground.",
});
const kept = await Mimesis.mimesisApproveCandidate({ id: candidate.id });
return kept.status;
"""

MISTAKE = """\
// The whole script is checked first, so a mistake in its last line means that nothing runs.
const names = ["ada", "grace"].map((name) => name.toUpperCase());
return nmes.join(", ");
"""

# Each with the bundled server that it calls.
EXAMPLES = (
    ("Make a todo list", "mimir", TODOS),
    ("Pause for approval", "mimesis", PAUSE),
    ("Propose a memory", "mimesis", PROPOSAL),
    ("Filter data", None, PLAIN),
    ("Catch a mistake", None, MISTAKE),
)


def examples_for(catalog: Catalog, servers: Sequence[ServerConfig]) -> dict[str, str]:
    """Those that can run here, by title, under the namespaces that the bundled servers have here."""
    builtins: dict[str, str] = {server.name: server.builtin for server in servers if server.builtin}
    namespaces = {
        builtins[listing.name]: namespace
        for namespace, listing in catalog.namespaces.items()
        if listing.name in builtins and catalog.members[namespace]
    }
    return {
        title: code.replace(f"{needs.title()}.", f"{namespaces[needs]}.") if needs else code
        for title, needs, code in EXAMPLES
        if needs is None or needs in namespaces
    }
