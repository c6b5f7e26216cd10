"""The work behind a script's `Intl` and local time, done by ICU, the library that Node uses.

Everything here runs on a guest's thread, so it counts as the run's CPU time. What a guest sends is checked before ICU
sees it: locales come from ICU's own list, options from fixed choices, and texts have a limit.
"""
