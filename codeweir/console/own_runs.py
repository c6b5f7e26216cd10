"""The runs that begin in the playground. No agent waits for them, so the console resumes them and keeps the answer."""

from dataclasses import dataclass

import msgspec
from sqlalchemy import Connection

from codeweir.console.answers import ReadableAnswer
from gateway.audit.records import RunRecord
from gateway.calls import stored_results
from gateway.pauses import stored_pauses
from gateway.pauses.asking import Pause
from gateway.runs.answers import Answer
from hosting.caller import LOCAL, Caller

# The console resumes this caller's runs with full rights, so its name has a space that no token's agent can have.
PLAYGROUND_CALLER = Caller(LOCAL.name, "web\N{NO-BREAK SPACE}console")


def is_own(run: RunRecord | Pause) -> bool:
    return (run.caller, run.agent) == (PLAYGROUND_CALLER.name, PLAYGROUND_CALLER.agent)


@dataclass(frozen=True)
class OwnRun:
    """Where such a run stands: at a pause, or at an answer, which is kept for `limits.stored_result_s`."""

    record: RunRecord
    pause: Pause | None = None
    answer: ReadableAnswer | None = None

    @classmethod
    def read(cls, connection: Connection, record: RunRecord) -> "OwnRun":
        if record.outcome == "paused":
            pause = stored_pauses.latest_of_run(connection, record.id)
            return cls(record, pause if pause and not pause.is_spent else None)
        json = stored_results.fetch_answer(connection, record.caller, record.id)
        return cls(record, answer=ReadableAnswer.of(msgspec.json.decode(json, type=Answer)) if json else None)
