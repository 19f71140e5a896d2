"""The receivers that there are: the config file's, and those that admins have added."""

from typing import Any

from oddframe.models.core.errors import UserError
from oddframe.service.config.receiver import (
    MAX_RECEIVERS,
    RECEIVERS,
    Receiver,
    chain_fault,
    is_unreached,
)
from oddframe.service.config.receiver_loading import (
    SECRET_KEYS,
    added_receiver,
    check_added_chain,
    patched,
)
from oddframe.service.config.settings import Settings
from oddframe.service.runtime.errors import Conflict, NotFound
from oddframe.service.store import audit
from oddframe.service.store.database import Database, Transaction
from oddframe.service.store.notifications import (
    delete_added,
    delete_outbox,
    read_added,
    write_added,
)

NO_SUCH_RECEIVER = "there is no such receiver; it may have been removed"


class ReceiverRegistry:
    """Checks, stores and audits changes. One thread at a time changes it, and any reads it.

    `added` has the keys of each added receiver, with no defaults. One is not in `usable` if the
    file has taken its name, or if a change to the file has made it invalid, as `faults` then says.
    """

    def __init__(self, settings: Settings, database: Database) -> None:
        self.configured = settings.notifications
        self.usable = dict(settings.notifications)
        self.faults: dict[str, str] = {}
        self._timezone = settings.timezone
        self._database = database
        with database.read() as db:
            self.added = read_added(db)
        for name, values in self.added.items():
            try:
                if name not in self.configured:
                    self.usable[name] = added_receiver(name, values, self._timezone, self.usable)
            except UserError as error:
                self.faults[name] = str(error)

    def names(self) -> list[str]:
        return list(self.configured | self.added)

    def warnings(self, name: str) -> list[str]:
        """Each completes "the receiver NAME ..."."""
        if name not in (usable := self.usable):
            return ["is not told anything, as its settings are not valid any more; change them"]
        fault = chain_fault(name, usable)
        found = {
            f"cannot escalate: {fault}": bool(fault),
            "is never told; name it in another's `escalate_to`": is_unreached(name, usable),
            "of the config file hides an added one; rename it, or remove the added one": (
                name in self.configured and name in self.added
            ),
        }
        return [text for text, applies in found.items() if applies]

    def add(self, name: str, values: dict[str, Any], by: str) -> None:
        if name in self.names():
            raise Conflict("name: a receiver has it already; choose another")
        if len(self.names()) >= MAX_RECEIVERS:
            raise Conflict(f"there are {MAX_RECEIVERS} receivers, the limit; remove one")
        self._put(name, patched({}, values), by, "receiver.add", name)

    def change(self, name: str, change: dict[str, Any], by: str) -> None:
        if name in self.configured:
            raise _the_files(name)
        before = self._values(name)
        if any(change.get(key) is not None and key not in before for key in RECEIVERS):
            raise Conflict("a receiver keeps its type; add another, and remove this one")
        values = patched(before, change)
        if keys := [key for key in before | values if before.get(key) != values.get(key)]:
            self._put(name, values, by, "receiver.change", f"{name}: {', '.join(keys)}")

    def check_removal(self, name: str) -> None:
        if name in self.configured and name not in self.added:
            raise _the_files(name)
        self._values(name)
        givers = [key for key, each in self.usable.items() if each.escalate_to == name]
        if givers and name not in self.configured:
            raise Conflict(f"{givers[0]} escalates to {name}; change its `escalate_to` first")

    def remove(self, name: str, by: str) -> None:
        def write(db: Transaction) -> None:
            delete_added(db, name)
            if name not in self.configured:
                delete_outbox(db, name)
            audit.record(db, by, "receiver.remove", name)

        self._database.write(write)
        self.added = {key: each for key, each in self.added.items() if key != name}
        self.usable = {k: each for k, each in self.usable.items() if k in self.names()}
        self.faults.pop(name, None)

    def _values(self, name: str) -> dict[str, Any]:
        if name not in self.added:
            raise NotFound(NO_SUCH_RECEIVER)
        return self.added[name]

    def _put(self, name: str, values: dict[str, Any], by: str, action: str, subject: str) -> None:
        receiver = added_receiver(name, values, self._timezone, self.usable)
        usable: dict[str, Receiver] = self.usable | {name: receiver}
        check_added_chain(name, usable)
        # One spelling for each value, so that a client need not know them all.
        values = values | receiver.model_dump(mode="json", include=values.keys() - SECRET_KEYS)

        def write(db: Transaction) -> None:
            write_added(db, name, values)
            audit.record(db, by, action, subject)

        self._database.write(write)
        self.usable, self.added = usable, self.added | {name: values}
        self.faults.pop(name, None)


def _the_files(name: str) -> Conflict:
    return Conflict(f"{name} is in the config file; change it there, and restart")
