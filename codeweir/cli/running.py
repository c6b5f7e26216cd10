"""What commands need in order to run a gateway, or to open its database."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from gateway.config.loading import load_config
from hosting.logs import configure_logging

if TYPE_CHECKING:
    from gateway.app import Gateway
    from hosting.storage.database import Database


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
