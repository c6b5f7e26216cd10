"""Makes an HTTP API that has an OpenAPI description one more kind of connection."""
