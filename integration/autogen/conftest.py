from integration.in_process import traced

__all__ = ["traced"]
