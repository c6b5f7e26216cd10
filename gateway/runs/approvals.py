"""Sees a paused run through its approval: asks the person where the client can, and resumes it once decided."""

import asyncio
import logging

from gateway.audit.records import owner_of
from gateway.pauses.asking import CLIENT_OF, Pause, question, verdict
from gateway.runs.answers import Answer, paused
from gateway.runs.failures import calls_text
from gateway.runs.runner import Runner
from hosting.caller import PROFILES_BY_RIGHTS, Caller, Profile
from hosting.errors import UserError
from hosting.serving.questions import IF_LOST
from hosting.toolset import Request

ALREADY_RESUMED = "The run was already resumed, and is never resumed twice."

log = logging.getLogger(__name__)


async def execute(runner: Runner, code: str, timeout_s: float | None, request: Request) -> Answer:
    answer = await runner.execute(code, timeout_s, request)
    return await resume(runner, answer.pause_id, None, request) if answer.pause_id and request.elicit else answer


async def resume(runner: Runner, pause_id: str, timeout_s: float | None, request: Request) -> Answer:
    try:
        while pause := await _own_pause(runner, pause_id, request):
            if pause.status == "resumed" or pause.has_expired:
                return await _spent(runner, pause)
            await _require_rights(runner, pause, request.caller)
            if pause.status == "waiting":
                if not await _ask(runner, pause, request):
                    return paused(pause)
            elif answer := await runner.resume(pause, timeout_s, request):
                if not answer.pause_id:
                    return answer
                pause_id = answer.pause_id
    except UserError as error:  # the script may have written before it paused, so this is no "Nothing ran."
        return Answer("failed", f"{error}\nThe run was not continued. {_how_to_resume(pause_id[:40])}")
    except asyncio.CancelledError as stop:
        if not hasattr(stop, "__notes__"):
            stop.add_note(f"The gateway was told to stop while the run was paused. {_how_to_resume(pause_id[:40])}")
        raise
    raise UserError(f"You have no paused run with the id {pause_id[:40]}.")


def _how_to_resume(pause_id: str) -> str:
    return f'Call execute with only resume: "{pause_id}". Do not send the script again.'


async def _require_rights(runner: Runner, pause: Pause, caller: Caller) -> None:
    """A weaker token of the same account would spend the approval on a run that it cannot finish."""
    needed = pause.calls[0].profile or await _least_profile(runner, pause, caller)
    if PROFILES_BY_RIGHTS.index(caller.profile) < PROFILES_BY_RIGHTS.index(needed):
        raise UserError(
            f"A token with the profile `{caller.profile}` cannot continue a run that began as `{needed}`. "
            "Use the token that began it: any decision on it is kept."
        )


async def _least_profile(runner: Runner, pause: Pause, caller: Caller) -> Profile:
    """The weakest that could have made the waiting calls."""
    functions = (await runner.catalogs.with_namespaces(caller, [call.route[0] for call in pause.calls])).whole.functions
    writes = [call for call in pause.calls if not (f := functions.get(call.function)) or f.may_write(call.arguments)]
    if not writes:
        return "read"
    return "propose" if all(call.route[1] == "mimesis_propose_memory" for call in writes) else "agent"


async def _own_pause(runner: Runner, pause_id: str, request: Request) -> Pause | None:
    database = await runner.database()
    from gateway.policy import pauses

    pause = await database.read(pauses.find, pause_id) if pause_id.isprintable() else None
    return pause if pause and pause.caller == owner_of(request.caller) else None


async def _ask(runner: Runner, pause: Pause, request: Request) -> bool:
    """Whether the client decided. If not, the run stays paused and can be decided elsewhere."""
    if request.elicit is None or (parameters := question(pause)) is None:
        return False
    try:
        approved = verdict(await request.elicit(parameters | {IF_LOST: _how_to_resume(pause.id)}))
    except Exception as error:
        log.warning("The client could not ask about %s: %s", pause.id, error)
        return False
    if approved is None:
        return False
    database = await runner.database()
    from gateway.policy import pauses

    await database.write(pauses.decide_in_client, pause.id, approve=approved, by=CLIENT_OF + pause.caller)
    return True


async def _spent(runner: Runner, pause: Pause) -> Answer:
    await runner.audit.catch_up()
    database = await runner.database()
    from gateway.audit import store
    from gateway.policy import pauses

    run = await database.read(store.find_run, pause.run_id)
    latest = await database.read(pauses.latest_of_run, pause.run_id) or pause
    records = await database.read(store.calls_of, pause.run_id)
    is_final = latest.has_expired or (run is not None and run.outcome not in ("running", "paused", "cut_off"))
    # Until a run has ended, a call that is not yet sent may still be.
    made = [call for call in records if is_final or call.outcome not in ("unsent", "waiting", "refused")]
    calls = calls_text(made) if made or is_final else "No call is on record so far."
    if latest.has_expired:
        message = "The run expired while it waited for a person. The calls that waited were not made."
    elif latest.status != "resumed":
        message = f"The run was already resumed, and has paused again. {_how_to_resume(latest.id)}"
    elif run and run.outcome in ("running", "paused"):
        message = f"{ALREADY_RESUMED} It is still going."
    elif run and run.outcome == "cut_off":
        message = f"{ALREADY_RESUMED} {run.error}"
    else:
        message = f"{ALREADY_RESUMED} Its outcome was: {run.outcome}." if run else ALREADY_RESUMED
    if run is None:
        calls = "The record of its calls is no longer kept. Check before repeating its writes."
    return Answer("failed", f"{message}\n{calls}", run_id=pause.run_id)
