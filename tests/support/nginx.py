"""Real nginx with the shipped example, in which only addresses, ports and paths are changed."""

import contextlib
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.certificates import certify
from tests.support.ports import free_port
from tests.support.waiting import eventually

DEPLOY = Path(__file__).parents[2] / "config" / "deploy"
NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
needs_nginx = pytest.mark.skipif(not NGINX, reason="nginx is not installed")
# What a system's own nginx.conf would say. One process, which keeps its user and so can write to the test's folder.
MAIN = """
daemon off; master_process off; pid nginx.pid;
events {}
http {
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; scgi_temp_path temp; uwsgi_temp_path temp;
    access_log off;
    include site.conf;
}
"""


@contextlib.contextmanager
def nginx_before(first, second, folder):
    """Takes two servers' base addresses, and gives its own. Clients must trust `folder / "certificate.pem"`."""
    port = free_port()
    site = (DEPLOY / "nginx.conf").read_text()
    for shipped, here in {
        "172.30.0.11:8080": first.removeprefix("http://"),
        "172.30.0.12:8080": second.removeprefix("http://"),
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/nginx/tls": str(folder),
    }.items():
        assert shipped in site
        site = site.replace(shipped, here)
    (folder / "site.conf").write_text(site)
    (folder / "nginx.conf").write_text(MAIN)
    certify(folder)
    with subprocess.Popen([NGINX, "-p", folder, "-c", folder / "nginx.conf", "-e", "stderr"]) as process:
        try:
            eventually(lambda: process.poll() is not None or _listens(port))
            assert process.poll() is None
            yield f"https://127.0.0.1:{port}"
        finally:
            process.kill()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
