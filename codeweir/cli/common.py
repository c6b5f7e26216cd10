"""What most commands share: `--config`, opening what it names, and printing times."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.config.loading import load_config
from hosting.logs import configure_logging

if TYPE_CHECKING:
    from gateway.app import Gateway
    from hosting.storage.database import Database

config_option = click.option(
    "--config",
    "config_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The configuration file. The default is codeweir.json or pctx.json here, then the user's own.",
)


def open_gateway(config_path: Path | None, *, stdio: bool = False, quiet: bool = False) -> "Gateway":
    """A gateway to enter, with logging set up. `quiet` leaves out routine log lines."""
    from gateway.app import Gateway

    gateway = Gateway(load_config(config_path, stdio=stdio))
    logger = gateway.loaded.config.logger
    if quiet and logger.level == "info":
        logger = logger.model_copy(update={"level": "warning"})
    configure_logging(logger, gateway.masker.mask)
    return gateway


@contextmanager
def open_database(config_path: Path | None) -> Iterator["Database"]:
    from hosting.storage.database import Database

    with closing(Database(load_config(config_path).config.database)) as database:
        yield database


def local_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).strftime("%Y-%m-%d %H:%M:%S")


def utc_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
