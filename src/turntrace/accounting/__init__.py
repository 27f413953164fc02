"""Tokens and cost."""

from turntrace.accounting.accountant import Accountant

__all__ = ["Accountant"]
