"""Runs that wait for a person: a `Pause` lists the `WaitingCall`s to decide, and is stored with its `PausedRun`."""
