"""The name by which the gateway's retention still asks for old erasures to be forgotten."""

from hosting.lazy import Queries

prune = Queries("gateway.run_records").prune
