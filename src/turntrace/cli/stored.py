"""What the commands that read the store share."""

from turntrace.cli.output import note
from turntrace.render.empty_store import local_is_off
from turntrace.render.text import counted
from turntrace.settings.load import resolve
from turntrace.settings.model import Settings
from turntrace.settings.sources import Sources
from turntrace.store.reader import Store


def current_settings() -> Settings:
    """Without warnings: faulty settings are for `turntrace status` to explain."""
    return resolve(Sources({}), {})


def damage(store: Store) -> str:
    return (
        f"spans were skipped in {counted(len(store.damaged), 'damaged file')}, such as {min(store.damaged)}"
    )


def say_what_is_missing(store: Store, settings: Settings) -> None:
    if store.damaged:
        note(damage(store))
    if reason := local_is_off(settings):
        note(reason)
