"""Tries out the destinations, for `turntrace test` and `/telemetry test`."""
