"""What taking an item from a queue does to the context of the task or thread that takes it.

The taker may now be serving someone other than the user that it began with. It keeps an inherited label
only if the item has the same one, and obeys the item's restrictions. It never gets the item's labels,
because an item may be a reply or a borrowed client, and not work.
"""

from typing import NamedTuple

from msgspec.structs import replace

from turntrace.model.blocks import Block, Entries, Entry, task_or_thread
from turntrace.recording.activation import CURRENT, current
from turntrace.records import CONTEXT, Identity

_NOBODY = Identity()
_LABELS = [name for name in Identity.__struct_fields__ if name not in ("privacy", "enabled")]


class Sender(NamedTuple):
    """The context that an item was queued in."""

    identity: Identity = _NOBODY
    owners: frozenset[object] = frozenset()  # The tasks and threads whose blocks that context came from.


NO_SENDER = Sender()


class Taker:
    """A task or thread that takes items. `wait_for` may have another task wait on its behalf."""

    __slots__ = ("owner", "taken")
    taken: "_Taken"

    def __init__(self, owner: object) -> None:
        self.owner = owner


class _Taken(Block):
    """What a taker's items have changed. It stands after the blocks that it inherited, before its own."""

    __slots__ = ("absent", "inherited", "limits", "stale", "taker", "used", "wrong")

    def __init__(self, taker: Taker, inherited: Entries, earlier: "_Taken | None") -> None:
        self.manager, self.frame, self.ended = None, None, False
        self.taker, self.inherited = taker, inherited
        # The inherited labels that an item has contradicted, and those that an item only lacked.
        self.wrong: frozenset[str] = earlier.wrong if earlier else frozenset()
        self.absent: frozenset[str] = earlier.absent if earlier else frozenset()
        self.limits: Sender = earlier.limits if earlier else NO_SENDER
        # Items that are taken with no work in between are a batch, and the restrictions of all hold.
        self.stale: bool = earlier is not None and (earlier.used or earlier.stale)
        self.used: bool = False

    def apply(self, outer: Identity | None) -> Identity | None:
        self.used = True
        return self.peek(outer)

    def peek(self, outer: Identity | None) -> Identity | None:
        limits = self.limits.identity
        if outer is None:
            return None if limits is _NOBODY else limits
        dropped = self.wrong
        # While the block lasts, an item without labels is taken to be its own work.
        if self.absent and any(each.block.ended for each in self.inherited):
            dropped |= self.absent
        if dropped:
            outer = replace(outer, **{name: getattr(_NOBODY, name) for name in dropped})
        return outer if limits is _NOBODY else _narrowed(outer, limits)

    def add(self, sender: Sender) -> None:
        mine, theirs = _identity_in(self.inherited), sender.identity
        if mine is not _NOBODY and mine != theirs:
            filled = theirs.over(mine)
            if _differing(filled, mine.over(theirs)):
                self.wrong |= _differing(mine, theirs)
                _leave_inherited_run()
            else:
                self.absent |= _differing(filled, theirs)
        if self.stale:
            self.limits, self.stale = NO_SENDER, False
        # An item that comes back to the code that set its restrictions is a reply, and not more work.
        if self.taker.owner in sender.owners or (theirs.enabled and theirs.privacy is None):
            return
        if not theirs.enabled and mine is _NOBODY:
            # This may be the main program collecting a result, which must not go untraced for good.
            theirs = Identity(privacy=frozenset())
        self.limits = Sender(_narrowed(self.limits.identity, theirs), self.limits.owners | sender.owners)


def sender_here() -> Sender:
    entries = CONTEXT.entries()
    identity = _identity_in(entries)
    if identity is _NOBODY:
        return NO_SENDER
    owners = (block.limits.owners if isinstance(block, _Taken) else [owner] for block, owner in entries)
    return Sender(identity, frozenset().union(*owners))


def begin_taking() -> Taker:
    """Put a new `_Taken` in force, so that tasks started for earlier items keep the old one."""
    me = task_or_thread()
    for block, owner in CONTEXT.variable.get():
        if type(block) is _Taken and not block.used and owner == me:
            return block.taker  # Nothing has been done for its items yet, so it can take more.
    inherited, own = CONTEXT.inherited_and_own()
    earlier = next((block for block, owner in own if isinstance(block, _Taken) and owner == me), None)
    taker = earlier.taker if earlier else Taker(me)
    taker.taken = _Taken(taker, inherited, earlier)
    CONTEXT.variable.set((*inherited, Entry(taker.taken, me), *(e for e in own if e.block is not earlier)))
    return taker


def _leave_inherited_run() -> None:
    """Leave the run that this taker began in, or other users' work would go into it, under its labels."""
    span, (_, own) = current(), CONTEXT.inherited_and_own()
    entered_a_span = any(type(block) is Block and block.manager is None for block, _ in own)
    # A restriction that came from another process lives in the trace alone.
    if span is not None and not entered_a_span and (span.trace.inherited or _NOBODY).privacy is None:
        CURRENT.set(None)


def _differing(one: Identity, other: Identity) -> set[str]:
    return {name for name in _LABELS if getattr(one, name) != getattr(other, name)}


def _narrowed(identity: Identity, limits: Identity) -> Identity:
    return replace(
        identity, privacy=identity.over(limits).privacy, enabled=identity.enabled and limits.enabled
    )


def _identity_in(entries: Entries) -> Identity:
    found = None
    for block, _ in entries:
        found = block.peek(found) if isinstance(block, _Taken) else block.apply(found)
    return found or _NOBODY
