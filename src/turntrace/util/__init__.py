"""Small tools that know nothing of tracing."""
