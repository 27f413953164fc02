"""Delivery over HTTP: the spool, senders, retries and connections."""
