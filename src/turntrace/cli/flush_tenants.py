"""The part of `turntrace flush` that sends each tenant's spool to that tenant."""

import os
import sys

from turntrace.destinations.delivery import spool, tenant_spool
from turntrace.destinations.tenants import TenantDestinations, total
from turntrace.model.finished import Delivery, FlushReason
from turntrace.pipeline.tenant_lookups import Failed, Lookups
from turntrace.settings.model import Settings
from turntrace.settings.tenants import TenantSettings, read_entry
from turntrace.util import clock
from turntrace.util.printable import safe


def drain(settings: Settings, timeout: float) -> Delivery | None:
    """Look up each tenant that has data, and send it. Return None if there is none."""
    waiting = tenant_spool.waiting(settings.directory)
    if not waiting or settings.tenancy is None:
        return None
    sys.path.append(os.getcwd())  # As the app would find its own module.
    lookups, destinations = Lookups(settings.tenancy.lookup, lambda: None), TenantDestinations(settings)
    left = []
    for tenant, folders in waiting.items():
        entry = lookups.entry_of(tenant)
        if isinstance(entry, Failed):
            found = TenantSettings(problem=entry.why)
        else:
            found = read_entry(tenant, entry, settings.tenancy.sources)
        for each in found.destinations or ():
            destinations.open(each)
            for folder in spool.folders_of(each, settings.directory).values():
                folders.pop(folder.path, None)
        if folders:
            why = found.problem or "its entry no longer has the URL and keys that this data was for"
            left.append(Delivery(spooled=sum(folders.values()), error=f"{safe(tenant)}: {why}"))
    destinations.seal(FlushReason.FLUSH)
    destinations.wait(clock.now() + timeout, FlushReason.EXIT)
    return total([destinations.status(), *left])
