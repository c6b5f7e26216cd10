import pytest
from pydantic import ValidationError

from gateway.settings.servers import ServerConfig

URL = {"url": "https://upstream.invalid/mcp"}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "exactly one of"),
        (URL | {"command": "x"}, "not `url` and `command`"),
        (URL | {"env": {"A": "b"}}, "`env` applies only to a server with a `command`"),
        ({"url": "localhost:8000"}, "must start with http"),
        ({"command": "x", "auth": {"type": "bearer", "token": "t"}}, "give a command its secrets in `env`"),
        ({"command": "x", "auth": {"type": "caller_key"}}, "by `env`"),
        (URL | {"auth": {"type": "oauth", "client_id": "c"}}, "`client_id` needs `issuer`"),
        (URL | {"auth": {"type": "client_credentials", "issuer": "i", "client_id": "c"}}, "either `client_secret`"),
        (URL | {"transport": "sse", "protocol": "modern"}, "only the `legacy` protocol"),
    ],
)
def test_a_setting_that_would_be_ignored_or_cannot_work_is_refused(settings, words):
    with pytest.raises(ValidationError, match=words):
        ServerConfig(name="s", **settings)
