"""What is told of a run: its status while it goes, and its report when it ends."""

import re
from collections import Counter
from collections.abc import Iterator

from hosting.toolset import Json
from memory.graph.documents import text_of
from memory.planning.prompts import Closing, one_line
from memory.planning.runs.state import PlanRun, RunStatus, Task

KEY_OUTPUT_CHARS = 300
ONLY_TEXT = "Workers only wrote text. They had no tools, so nothing was run, built or changed."
UNATTENDED = "No process is working on it at this moment. One that has the same planning settings will carry it on."
DELETED = "The plan's todo list was deleted, which ended the run. This report is not saved."
MARKUP = re.compile(r"[\\`*~<]|(?<=!)\[|(?<![^\W_])_|_(?![^\W_])")


def status_of(run: PlanRun) -> Json:
    phases = Counter(task.phase for task in run.tasks if run.attended and not task.waiting_for)
    status = {
        "execution_id": run.id,
        "todo_list_id": run.list_id,
        "status": run.status,
        "progress": 100 * _completed(run) // len(run.tasks),
        "tasks": [_task_status(task) for task in run.tasks],
        "active_agents": {"worker": phases["worker"], "qc": phases["qc"]},
    }
    if run.ending:
        saved = {"memory_node_id": run.ending.memory_node_id} if run.ending.memory_node_id else {"message": DELETED}
        return status | {"report": run.ending.report} | saved
    return status | ({"message": UNATTENDED} if run.epoch and not run.attended else {})


def report_of(run: PlanRun, status: RunStatus, closing: Closing, seconds: float) -> str:
    """The facts come from the record. A model adds only its summary and advice."""
    scripts = sum(not script.inherited for task in run.tasks for script in task.scripts)
    acts = f"Workers could act through the gateway, and ran {scripts} script{'s' * (scripts != 1)}."
    files = dict.fromkeys(path for task in run.tasks for path in task.changed_files)
    outcome = f"**{status.capitalize()}: {_completed(run)} of {len(run.tasks)} tasks done.**"
    scores = [task.verdict.score for task in run.tasks if task.verdict and not task.done_before]
    metrics = [
        f"Time: {seconds:.0f} s",
        f"Attempts: {sum(task.attempts for task in run.tasks)}",
        f"Model answers: {run.steps}, using {run.tokens:,} tokens",
        *([f"Mean score: {sum(scores) / len(scores):.0f}"] if scores else []),
    ]
    sections = {
        "Summary": f"{outcome} {acts if run.terms.workers_act else ONLY_TEXT}\n\n{_plain(closing.summary, 3000)}",
        "Tasks": "\n".join(line for at, task in enumerate(run.tasks, 1) for line in _task_lines(at, task)),
        "Changed files": "\n".join(f"- {_plain(path)}" for path in files),
        "Recommendations": "\n".join(f"- {line}" for line in _advice(status, closing)),
        "Metrics": "\n".join(f"- {line}" for line in metrics),
    }
    body = "\n\n".join(f"## {heading}\n\n{text.strip()}" for heading, text in sections.items() if text)
    return f"# Report: {_plain(run.terms.title)}\n\n{body}\n"


def _task_status(task: Task) -> Json:
    return {
        "id": task.id,
        "title": task.title,
        "status": task.status,
        "agent": text_of(task.properties.get("qcRole" if task.phase == "qc" else "workerRole"))
        or task.phase
        or "worker",
        "attempts": task.attempts,
        "qc_score": int(task.verdict.score) if task.verdict else None,
        "output": task.output,
        "error": task.error,
    } | ({"waiting_for": task.waiting_for} if task.waiting_for else {})


def _task_lines(number: int, task: Task) -> Iterator[str]:
    facts: list[str] = ["completed earlier" if task.done_before else task.status]
    if task.verdict and not task.done_before:
        facts.append(f"score {int(task.verdict.score)}")
    if task.attempts > 1:
        facts.append(f"{task.attempts} attempts")
    yield f"{number}. **{_plain(task.title or task.id)}**: {', '.join(facts)}"
    unknown = sum(script.outcome is None and not script.inherited for script in task.scripts)
    notes = (
        task.output and _plain(task.output.strip().partition("\n\n")[0].lstrip("# ").replace("**", "")),
        task.error and _plain(task.error, 1000),
        unknown and f"The outcome of {unknown} of its scripts is unknown. Check what they did.",
    )
    yield from (f"    - {note}" for note in notes if note)


def _advice(status: RunStatus, closing: Closing) -> list[str]:
    advice = [_plain(line, 1000) for line in closing.recommendations if line.strip()]
    if status != "completed":
        advice.append("Edit the todos if need be, and start the plan again. Completed tasks are skipped.")
    return advice or ["Review each task's output, which is `workerOutput` on its todo."]


def _completed(run: PlanRun) -> int:
    return sum(task.status == "completed" for task in run.tasks)


def _plain(text: str, most: int = KEY_OUTPUT_CHARS) -> str:
    """Others' words stay text, and cannot pass for the report's own headings or load an image."""
    return MARKUP.sub(r"\\\g<0>", one_line(text, most).lstrip("# "))
