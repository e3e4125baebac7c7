"""What a person has asked of a flow run in Prefect's UI: Cancel, Delete or Pause."""

from contextlib import suppress
from typing import Any

import httpx
from prefect import State, get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.exceptions import ObjectNotFound, PrefectException
from prefect.states import Cancelled

#: The name of the state in which Resume and our automations put a flow run. A person's Retry has another.
RESUMING = "Resuming"
#: The name of the Cancelling state in which a flow run has said its last, and waits for its worker to end it.
STOPPING = "Stopping"
#: What Prefect's server says when it fails a flow run whose Pause has run out.
PAUSE_ENDED = "The flow was paused and never resumed."


def read_states(*flow_run_ids: str) -> list[State[Any]]:
    """A flow run that has been deleted counts as cancelled. Empty while the server is away."""
    with suppress(httpx.HTTPError, PrefectException), get_client(sync_client=True) as client:
        return [state for each in dict.fromkeys(flow_run_ids) if (state := _state(client, each))]
    return []


def is_cancelled(*flow_run_ids: str) -> bool:
    return any(map(is_a_cancel, read_states(*flow_run_ids)))


def is_a_cancel(state: State[Any]) -> bool:
    return state.is_cancelling() or state.is_cancelled()


def _state(client: SyncPrefectClient, flow_run_id: str) -> State[Any] | None:
    try:
        return client.read_flow_run(flow_run_id).state  # type: ignore[arg-type]
    except ObjectNotFound as error:
        # A proxy in front of a server that is away may answer 404 too.
        is_prefects = (
            isinstance(error.http_exc, httpx.HTTPStatusError) and "Flow run not found" in error.http_exc.response.text
        )
        return Cancelled(message="Deleted.") if is_prefects else None
