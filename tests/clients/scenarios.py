"""What each client is put through. Every step ends by counting the writes that the upstream has seen."""

import json

from tests.support.gateway import codeweir

POLICY = [{"match": "Ledger.write", "arguments": {"kind": "guarded"}, "action": "ask"}]


class Scenarios:
    """One conversation. `dialog` has the keys for each decision, where the client shows approvals itself."""

    def __init__(self, model, terminal, dialog, ledger, config):
        self._model, self._terminal, self._dialog = model, terminal, dialog
        self._ledger, self._config = ledger, config
        self._expected = []

    def steps(self):
        decisions = [self.approves_in_a_dialog, self.denies_in_a_dialog, self.picks_and_grants] if self._dialog else []
        decisions += [self.approves_by_command, self.denies_by_command]
        return [self.runs_a_script, *decisions, self.finishes_a_long_run]

    def runs_a_script(self):
        self._model.send("list_functions", query="write an entry")
        self._expect_text("Ledger.write")
        self._model.send("get_function_details", functions=["Ledger.write"])
        self._expect_text("wait_ms")
        self._model.send("execute", code='await Ledger.write({entry: "plain"}); return 6 * 7')
        self._expect_result(42, "plain")

    def approves_in_a_dialog(self):
        self._start_guarded("yes in a dialog")
        self._answer_dialog("yes in a dialog", "approve")
        self._expect_result("made", "yes in a dialog")

    def denies_in_a_dialog(self):
        self._start_guarded("no in a dialog")
        self._answer_dialog("no in a dialog", "deny")
        self._expect_result("denied")

    def picks_and_grants(self):
        code = """
            const write = (entry: string) => Ledger.write({entry, kind: "guarded"});
            await Promise.allSettled([write("picked"), write("left out")]);
            await write("granted");
            return "made"
        """
        self._model.send("execute", code=code)
        self._answer_dialog("picked", "pick_and_grant")
        self._expect_result("made", "picked", "granted")

    def approves_by_command(self):
        self._leave_paused("yes by command")
        pause = self._decide_by_command("approve")
        self._expect_result("made", "yes by command")
        self._model.send("execute", resume=pause)
        self._model.answer()
        self._expect_writes()

    def denies_by_command(self):
        self._leave_paused("no by command")
        self._decide_by_command("deny")
        self._expect_result("denied")

    def finishes_a_long_run(self):
        """It asks only after it has outlasted its call, so the question must reach the call that resumes it."""
        code = """
            await Ledger.write({entry: "slow", kind: "held"});
            await Ledger.write({entry: "late", kind: "guarded"});
            return "ended"
        """
        self._model.send("execute", code=code)
        run = self._field("running")
        self._expect_writes("slow")
        self._model.send("execute", resume=run)
        self._ledger.release()
        if self._dialog:
            self._answer_dialog("late", "approve")
        else:
            self._decide_by_command("approve")
        self._expect_result("ended", "late")
        self._model.send("execute", resume=run)
        self._expect_result("ended")

    def _start_guarded(self, entry):
        """The write before the guarded one would show a replay."""
        code = f"""
            await Ledger.write({{entry: "before {entry}"}});
            try {{ await Ledger.write({{entry: "{entry}", kind: "guarded"}}); return "made" }}
            catch (error) {{ return /denied/.test(String(error)) ? "denied" : String(error) }}
        """
        self._model.send("execute", code=code)
        self._expected.append(f"before {entry}")

    def _answer_dialog(self, entry, decision):
        self._terminal.wait_for(f'Ledger.write({{"entry":"{entry}","kind":"guarded"}})')
        self._expect_writes()
        for key in getattr(self._dialog, decision):
            self._terminal.press(key)

    def _leave_paused(self, entry):
        self._start_guarded(entry)
        if self._dialog:
            self._answer_dialog(entry, "dismiss")

    def _decide_by_command(self, decision):
        pause = self._field("paused")
        if not self._dialog:  # a model that does not wait for the person gets nowhere
            self._model.send("execute", resume=pause)
            assert self._field("paused") == pause
        self._expect_writes()
        decided = codeweir("approvals", decision, pause, "--config", self._config)
        assert decided.returncode == 0, decided.stderr
        self._model.send("execute", resume=pause)
        return pause

    def _field(self, name):
        """From the gateway's JSON, around which a client may put words of its own."""
        text = self._expect_text(f'{{"{name}":')
        return json.JSONDecoder().raw_decode(text, text.index(f'{{"{name}":'))[0][name]

    def _expect_text(self, part):
        text = self._model.answer()
        assert part in text, f"the model was to read {part}, and read: {text}"
        return text

    def _expect_result(self, value, *writes):
        result = self._field("result")
        assert result == value, f"the result was to be {value!r}, and is {result!r}"
        self._expect_writes(*writes)

    def _expect_writes(self, *more):
        self._expected += more
        assert self._ledger.entries == self._expected, f"the upstream saw {self._ledger.entries}, not {self._expected}"
