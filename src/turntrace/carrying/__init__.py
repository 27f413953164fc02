"""Takes `turntrace.context` where Python would not. Patched in only once the app enters a block."""

from turntrace.adapter import Adapter
from turntrace.carrying import queues, responses, tasks

ADAPTER = Adapter(requires=[], patches=[*tasks.PATCHES, *queues.PATCHES, *responses.PATCHES])
