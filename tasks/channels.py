"""Prefect's notification blocks: whether one can carry a message, and sending it without sending it twice."""

import html
import logging
import time
from typing import Any, cast

import httpx
from apprise import NotifyFormat
from prefect import get_client
from prefect.blocks.abstract import NotificationBlock
from prefect.blocks.core import Block
from prefect.blocks.notifications import AbstractAppriseNotificationBlock, CustomWebhookNotificationBlock
from prefect.utilities.templating import find_placeholders

from perfsweep.credentials.blotting import blot
from perfsweep.errors import InputError

log = logging.getLogger(__name__)

_PAUSES = (2, 10, 0)
#: In place of Apprise's 4 s and the Custom Webhook's default of 10.
_ANSWER_SECONDS = 60
#: The UI has no usable field for a Custom Webhook's payload. `text` is what Slack, Mattermost and Teams read.
_PAYLOAD = {"text": "{{subject}}\n{{body}}", "subject": "{{subject}}", "body": "{{body}}"}
_NOW: dict[str, Any] = {"_sync": True}


def load(name: str) -> NotificationBlock:
    """`name` is a block's type and name, as in slack-webhook/perf."""
    name = name.strip()
    try:
        block = cast(Block, Block.load(name, **_NOW))
    except (ValueError, KeyError) as error:
        raise InputError(f"notify: {_why_not(name, error)}") from None
    if not isinstance(block, NotificationBlock):
        raise InputError(
            f"notify: `{name}` is a {block.get_block_type_name()} block, which cannot send a message. "
            "Use a notification block, such as Slack Webhook, Sendgrid Email or Custom Webhook."
        )
    if isinstance(block, AbstractAppriseNotificationBlock) and not _services(block):
        raise InputError(f"notify: the address in `{name}` is not one of its service's. Copy it into the block again.")
    return _with_a_payload(name, block) if isinstance(block, CustomWebhookNotificationBlock) else block


def deliver(name: str, subject: str, body: str) -> None:
    """It is tried again only while it is sure that the message was not taken."""
    block, subject, body = load(name), blot(subject), blot(body)
    for service in _services(block):
        service.socket_read_timeout = _ANSWER_SECONDS
        # Prefect does not tell Apprise that the body is plain text, so a mail would take it for HTML.
        if service.notify_format == NotifyFormat.HTML:
            body = f'<pre style="white-space: pre-wrap">{html.escape(body)}</pre>'
        elif service.service_name == "Slack":
            # Apprise makes mentions and links of what is in angle brackets, and a log's line may hold such.
            body = body.replace("<", "\u2039").replace(">", "\u203a")
    for pause in _PAUSES:
        began = time.monotonic()
        try:
            with block.raise_on_failure():
                block.notify(body, subject)  # type: ignore[unused-coroutine]
        except Exception as error:
            if _may_have_arrived(error) or time.monotonic() - began >= _ANSWER_SECONDS:
                raise InputError(
                    f"`{name}` did not answer in time. The message may have arrived, so it was not sent again. "
                    "If this is a Custom Webhook, raise its `timeout`."
                ) from None
            why = (
                f"status {error.response.status_code}"
                if isinstance(error, httpx.HTTPStatusError)
                else type(error).__name__
            )
            log.warning("%s did not take the message (%s)", name, why)
            time.sleep(pause)
        else:
            return
    raise InputError(f"The message could not be sent: `{name}` did not take it ({why}). Check the block's address.")


def _why_not(name: str, error: Exception) -> str:
    kind, _, own = name.rpartition("/")
    with get_client(sync_client=True) as client:
        documents = client.read_block_documents(include_secrets=False)
    alike = {each.block_type.slug: each for each in documents if each.name == own and each.block_type}
    if kind in alike:
        # Not the error's text, which may hold the webhook's secret address.
        return (
            f"the block `{name}` cannot be loaded ({type(error).__name__}). Check its fields and placeholders, "
            "and that the worker has the package of its type."
        )
    able = [slug for slug, each in alike.items() if each.block_schema and "notify" in each.block_schema.capabilities]
    cure = f"Did you mean `{able[0]}/{own}`?" if able else "Add one under Blocks, and name it as in slack-webhook/perf."
    return f"there is no block `{name}`. {cure}"


def _services(block: NotificationBlock) -> list[Any]:
    """Apprise's, for the blocks that are built on it. It leaves out an address that it cannot read."""
    return list(getattr(block, "_apprise_client", ()))


def _with_a_payload(name: str, block: CustomWebhookNotificationBlock) -> CustomWebhookNotificationBlock:
    if block.timeout == type(block).model_fields["timeout"].default:
        block.timeout = _ANSWER_SECONDS
    templates = [each for each in (block.url, block.params, block.json_data, block.form_data, block.headers) if each]
    if {each.name for each in find_placeholders(templates)} & {"subject", "body"}:
        return block
    if block.json_data or block.form_data:
        raise InputError(
            f"notify: `{name}` would leave out the message. Put {{{{body}}}} in its data, or leave that empty."
        )
    block.json_data, block.form_data = _PAYLOAD, None
    return block


def _may_have_arrived(error: Exception) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.status_code == httpx.codes.GATEWAY_TIMEOUT
    return isinstance(error, httpx.ReadTimeout | httpx.ReadError | httpx.RemoteProtocolError)
