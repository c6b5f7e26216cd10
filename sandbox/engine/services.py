"""What the host does for a guest that has paused with a request. assets/engine/mailbox.h says what each one means."""

from functools import partial

from sandbox import questions
from sandbox.engine.instance import DATA_START, Instance, Request, Stopped

RESERVE, ASK, WORK, COPY_ANSWER = range(4)
MOST_ERROR_CHARS = 1000


def serve(instance: Instance, request: Request) -> int:
    """Gives the word that the guest gets back. Raises `Stopped`."""
    if request.kind == RESERVE:
        return _reserve(instance, request.address)
    if request.kind == COPY_ANSWER:
        answer, instance.answer = instance.answer, b""
        instance.write(request.address, answer)
        return 0
    asked = instance.read(request.address, min(request.size, questions.MOST_BYTES))
    if request.kind == ASK:
        instance.answer = questions.answer(asked)
        if len(instance.answer) <= request.data_size:
            instance.write(request.data_address, instance.answer)
        return len(instance.answer)
    return _work(instance, asked, instance.read(request.data_address, request.data_size))


def _work(instance: Instance, asked: bytes, data: bytes) -> int:
    from sandbox.library import requests

    try:
        instance.answer = requests.answer(asked, data, partial(_meter, instance))
        _meter(instance, len(instance.answer))
    except Stopped:
        raise
    except Exception as error:
        instance.answer = (str(error) or type(error).__name__)[:MOST_ERROR_CHARS].encode(errors="replace")
        return -1 - len(instance.answer)
    return len(instance.answer)


def _reserve(instance: Instance, top: int) -> int:
    instance.allowed = instance.supervisor.reserve(top) if instance.supervisor else 0
    if not instance.allowed:
        raise Stopped
    return instance.allowed


def _meter(instance: Instance, answer_size: int) -> None:
    """An answer counts as the run's memory while it is being made."""
    if (top := DATA_START + answer_size) > instance.allowed:
        _reserve(instance, min(top, 2**32 - 1))
    if instance.supervisor and not instance.supervisor.carry_on():
        raise Stopped
