from integration.in_process import traced, tracing

__all__ = ["traced", "tracing"]
