"""All that is known of a run, in the form in which it is stored."""

from typing import Literal

import msgspec

from hosting.caller import Caller
from hosting.toolset import Json
from memory.graph.documents import text_of
from memory.planning.chat import ChatToolCall
from memory.planning.prompts import TaskVerdict

RunStatus = Literal["running", "completed", "failed", "cancelled"]
TaskStatus = Literal["pending", "in_progress", "completed", "failed", "cancelled"]


class Terms(msgspec.Struct):
    """What is fixed when a run starts."""

    title: str
    request: str
    starter: Caller
    starter_had_token: bool
    endpoint: str
    workers_act: bool
    max_parallel: int


class WorkerScript(msgspec.Struct):
    """One `execute` by a worker, on record before it is sent."""

    code: str
    outcome: str | None = None
    """None for as long as it is unknown."""
    pause_id: str | None = None
    inherited: bool = False
    """It ran in an earlier run of the same task."""


class Task(msgspec.Struct):
    """A todo as it was at the start, since anyone may edit the todo and the run has its starter's rights."""

    id: str
    title: str
    properties: Json
    dependencies: list[str]
    max_retries: int
    preambles: dict[str, str]
    """By the key of the role."""
    status: TaskStatus = "pending"
    phase: Literal["worker", "qc"] | None = None
    attempts: int = 0
    output: str | None = None
    """The best so far."""
    verdict: TaskVerdict | None = None
    """On that output."""
    error: str | None = None
    waiting_for: str | None = None
    draft: str | None = None
    """This attempt's output, until it has been checked."""
    conversation: list[Json] = []
    due_calls: list[ChatToolCall] = []
    """What the worker has asked for and has no answer to yet."""
    sending: bool = False
    """The first of the due calls is the last of the scripts, and may have left."""
    scripts: list[WorkerScript] = []
    changed_files: list[str] = []
    done_before: bool = False
    """It was completed by someone other than this run."""

    def stop(self, status: TaskStatus, error: str | None = None) -> None:
        self.status, self.error = status, error
        self.phase = self.waiting_for = self.draft = None
        self.conversation, self.due_calls, self.sending = [], [], False

    @property
    def pause_ids(self) -> list[str]:
        return [script.pause_id for script in self.scripts if script.pause_id]

    def adopt(self, completed_todo: Json) -> None:
        self.stop("completed")
        self.output, self.done_before = text_of(completed_todo.get("workerOutput")) or None, True


class Ending(msgspec.Struct):
    report: str
    memory_node_id: str | None
    """None if the plan was deleted, since no report is saved then."""


class PlanRun(msgspec.Struct):
    """One run of a plan, as it stood when it was read."""

    id: str
    list_id: str
    status: RunStatus
    epoch: int
    steps: int
    tokens: int
    started_at: float
    terms: Terms
    ending: Ending | None
    tasks: list[Task]
    attended: bool
    """Whether some process holds its claim."""


def claim_of(list_id: str) -> str:
    """By the list, so that a new run waits until the workers of a cancelled one have stopped. Also names its locks."""
    return f"plan {list_id}"[:500]
