"""The system's own handler for a signal, which `signal` does not show, and sets only from the main thread."""

from ctypes import PYFUNCTYPE, c_int, c_void_p, pythonapi

# A handler is an address, and the default action is None. Setting one gives back the one replaced.
get_handler = PYFUNCTYPE(c_void_p, c_int)(("PyOS_getsig", pythonapi))
set_handler = PYFUNCTYPE(c_void_p, c_int, c_void_p)(("PyOS_setsig", pythonapi))
