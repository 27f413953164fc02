"""Only the entry point of bridges that are installed in Pi. The rest is in `turntrace.pi`."""
