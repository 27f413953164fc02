"""Where model calls are read: at the wire, once."""
