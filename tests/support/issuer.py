"""An issuer on loopback that publishes its metadata and keys, and signs whatever a test asks for."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

AUDIENCE = "https://gateway.example.com/mcp"


class Issuer:
    def __init__(self, metadata_path="/realm/.well-known/openid-configuration"):
        self.keys = {"first": ec.generate_private_key(ec.SECP256R1())}
        self.key_fetches = 0
        self.is_up = True
        issuer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                pages = {metadata_path: issuer._metadata, "/realm/keys": issuer._key_set}
                found = issuer.is_up and self.path in pages
                self.send_response(200 if found else 404)
                self.end_headers()
                self.wfile.write(json.dumps(pages[self.path]() if found else {}).encode())

            def log_message(self, *_):
                pass

        self._server = HTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/realm"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def token(self, kid="first", key=None, algorithm="ES256", **claims):
        usual = {"iss": self.url, "aud": AUDIENCE, "sub": "ann", "exp": time.time() + 600, "scope": "openid mcp"}
        payload = {name: value for name, value in (usual | claims).items() if value is not None}
        signing = None if algorithm == "none" else jwt.Key.load(key or self.keys[kid], algorithm)
        return jwt.encode(payload, signing, algorithm, {"kid": kid})

    def _metadata(self):
        return {"issuer": self.url, "jwks_uri": f"{self.url}/keys"}

    def _key_set(self):
        self.key_fetches += 1
        to_jwk = jwt.algorithms.ECAlgorithm.to_jwk
        return {"keys": [to_jwk(key.public_key(), as_dict=True) | {"kid": kid} for kid, key in self.keys.items()]}
