"""Other tracers in the same process. We never disable them, and see to it that a call is counted once."""
