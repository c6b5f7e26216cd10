"""Elicitation in the old revisions, where a question is a request from the server to the client."""

import asyncio
import secrets

from hosting.serving.client import Send
from hosting.serving.messages import Id, Message, encode, notification
from hosting.toolset import Json

IF_LOST = "codeweir/ifLost"
"""A key that a handler may add to its question: what to tell a client whose answer finds the call gone."""
UNTIL = "codeweir/until"
"""Another such key: an async function that returns once no answer is needed, whereupon the question is withdrawn.

The new revision has no way to withdraw a question, so there it is never called.
"""


def checked_answer(result: Json | None) -> Json:
    """An error, or anything else that is not an answer, counts as the question being dismissed."""
    return result if result and result.get("action") in ("accept", "decline", "cancel") else {"action": "cancel"}


def wire_question(question: Json) -> Json:
    params = {key: value for key, value in question.items() if key not in (IF_LOST, UNTIL)}
    return {"method": "elicitation/create", "params": params}


class Questions:
    """The questions that wait for an answer. If the client goes, or one is withdrawn, it counts as dismissed."""

    def __init__(self) -> None:
        self._open: dict[tuple[str | None, Id | None], asyncio.Future[Json | None]] = {}

    async def ask(self, session: str | None, send: Send, gone: asyncio.Future[None], question: Json) -> Json:
        if question.get("mode") == "url":  # the new revision has no such id, and the old ones require it
            question = {"elicitationId": secrets.token_hex(16)} | question
        # Random, so that an answer meant for another process is never taken for the answer to this.
        id = secrets.randbits(31)
        answer = self._open[session, id] = asyncio.get_running_loop().create_future()
        withdrawal = notification("notifications/cancelled", {"requestId": id})
        needless = asyncio.create_task(until() if callable(until := question.get(UNTIL)) else asyncio.Event().wait())
        try:
            await send(encode({"jsonrpc": "2.0", "id": id, **wire_question(question)}))
            await asyncio.wait([answer, gone, needless], return_when=asyncio.FIRST_COMPLETED)
            if not (answer.done() or gone.done()):
                await send(withdrawal)
        except asyncio.CancelledError:
            await send(withdrawal)
            raise
        finally:
            needless.cancel()
            del self._open[session, id]
        return checked_answer(answer.result() if answer.done() else None)

    def answer(self, session: str | None, message: Message) -> None:
        waiting = self._open.get((session, message.id))
        if waiting and not waiting.done():
            waiting.set_result(message.result)
