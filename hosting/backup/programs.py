"""Runs PostgreSQL's own client programs."""

import os
import subprocess

from hosting.errors import UserError
from hosting.storage.database import Database


def run_postgres_program(name: str, database: Database, *arguments: str) -> None:
    from psycopg.conninfo import make_conninfo

    parameters = dict(database.engine.dialect.create_connect_args(database.engine.url)[1])
    parameters.pop("context", None)
    # Any user of the machine can read a command line.
    password = {"PGPASSWORD": parameters.pop("password")} if "password" in parameters else {}
    command = [name, "--no-password", f"--dbname={make_conninfo(**parameters)}", *arguments]
    try:
        ran = subprocess.run(command, env=os.environ | password, stdin=subprocess.DEVNULL, capture_output=True)
    except FileNotFoundError as error:
        raise UserError(
            f"{name} is not on PATH. Install PostgreSQL's client programs, of the server's version or a later one."
        ) from error
    if ran.returncode:
        raise UserError(f"{name} failed, and nothing was changed.\n{ran.stderr.decode(errors='replace').strip()}")
