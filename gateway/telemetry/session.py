"""Makes the OTLP exporters, which are built on `requests`, follow `hosting.network`."""

from typing import Any

import requests
from requests.adapters import HTTPAdapter

from hosting.network import new_trust, proxy_for


def export_session() -> requests.Session:
    session = requests.Session()
    session.trust_env = False
    adapter = _Adapter()
    session.mount("http://", adapter)
    session.mount("https://", adapter)
    return session


class _Adapter(HTTPAdapter):
    """`verify` is True unless OTEL_EXPORTER_OTLP_CERTIFICATE names the collector's own authority."""

    def __init__(self) -> None:
        super().__init__()
        self._trust = new_trust()  # not the shared one, as a client certificate may be loaded into it

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> requests.Response:
        proxy = proxy_for(request.url or "")
        options["proxies"] = {"all": proxy} if proxy else {}
        return super().send(request, *args, **options)

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, pool = super().build_connection_pool_key_attributes(request, verify, cert)
        return host, {**pool, "ssl_context": self._trust} if verify is True else pool

    def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
        super().cert_verify(conn, url, verify, cert)
        if verify is True:
            conn.ca_certs = None  # else the bundle that comes with `requests` is trusted as well
