"""Learns the credentials of each row that is read, so that a run of any age is shown without them."""

import os

from sqlalchemy import event
from sqlalchemy.orm import QueryContext

from perfsweep.credentials.blotting import learn, remember
from perfsweep.credentials.finding import SHORTEST

#: The columns that hold what a user wrote as plain JSON, in whichever table has them.
_SETTINGS = ("sweep", "cluster", "overrides", "params", "search")


def learn_on_load(*tables: type) -> None:
    for each in tables:
        event.listen(each, "load", _learn)


def _learn(row: object, _: QueryContext) -> None:
    columns = vars(row)
    pinned = vars(columns["pins"]) if "pins" in columns else {}
    extensions = [each.model_dump() for each in columns.get("extensions", ())]
    learn([pinned, extensions, *map(columns.get, _SETTINGS)])
    if isinstance(sweep := columns.get("sweep"), dict):
        at_hand = {os.environ.get(name, "").strip(): name for name in sweep.get("secrets", ())}
        remember({value: name for value, name in at_hand.items() if len(value) >= SHORTEST})
