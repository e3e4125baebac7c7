"""Prefect's real notification blocks, against listeners on loopback."""

from datetime import timedelta

import pytest
from prefect.blocks.notifications import CustomWebhookNotificationBlock, SendgridEmail, SlackWebhook
from prefect.blocks.system import Secret
from receiver import answering_for, listening, receiving
from stored import Nights, plan_of

from perfsweep.errors import InputError
from perfsweep.report.links import SiteLinks
from perfsweep.store.database import open_store
from perfsweep.store.tables import now
from perfsweep.tasks.channels import deliver, load
from perfsweep.tasks.notify import Notifier, SweepNews

pytestmark = pytest.mark.usefixtures("prefect_server")

BODY = "a <b>&<!channel> {{name}}\n  http://127.0.0.1:4200/perfsweep/"


def test_slack_gets_the_text_once_even_when_it_is_slow(tmp_path, monkeypatch):
    SlackWebhook(url="https://hooks.slack.com/services/T0/B0/abc").save("perf", overwrite=True)
    # Apprise waits 4 s by itself.
    with answering_for("hooks.slack.com", tmp_path, monkeypatch, seconds=4.5) as messages:
        deliver("slack-webhook/perf", "a night", BODY)
    [[shown]] = [each["attachments"] for each in messages]
    escaped = "a \u2039b\u203a&amp;\u2039!channel\u203a {{name}}\n  http://127.0.0.1:4200/perfsweep/"
    assert (shown["title"], shown["text"]) == ("a night", escaped)


def test_a_mail_keeps_its_lines_and_shows_no_markup(tmp_path, monkeypatch):
    SendgridEmail(api_key="key", sender_email="a@example.org", to_emails=["b@example.org"]).save("mail", overwrite=True)
    with answering_for("api.sendgrid.com", tmp_path, monkeypatch) as messages:
        deliver("sendgrid-email/mail", "a night", BODY)
    [mail] = messages
    [content] = mail["content"]
    assert (mail["subject"], content["type"]) == ("a night", "text/html")
    assert content["value"].startswith("<pre ")
    assert "a &lt;b&gt;&amp;&lt;!channel&gt; {{name}}\n  http" in content["value"]


def test_a_webhook_with_no_payload_gets_the_message_as_it_is():
    with receiving() as messages:
        deliver("custom-webhook/test", "a night", BODY)
    assert messages == [{"text": f"a night\n{BODY}", "subject": "a night", "body": BODY}]


@pytest.mark.parametrize("trouble", [{"seconds": 1, "timeout": 0.2}, {"statuses": [504]}])
def test_a_message_that_may_have_arrived_is_not_sent_again(trouble):
    with receiving(**trouble) as messages, pytest.raises(InputError, match="may have arrived"):
        deliver("custom-webhook/test", "a night", "text")
    assert len(messages) == 1


def test_a_block_that_cannot_carry_a_message_is_refused_with_the_cure():
    Secret(value="x").save("token", overwrite=True)
    SlackWebhook(url="hooks.slack.com/T0").save("typo", overwrite=True)
    CustomWebhookNotificationBlock(name="n", url="http://127.0.0.1:1/", json_data={"a": "b"}).save(
        "mute", overwrite=True
    )
    for name, words in {
        "secret/token": "is a Secret block, which cannot send",
        "slack-webhook/mute": "Did you mean `custom-webhook/mute`",
        "mute": "Did you mean `custom-webhook/mute`",
        "slack-webhook/absent": "there is no block .* Add one",
        "slack-webhook/typo": "Copy it into the block again",
        "custom-webhook/mute": "would leave out the message",
    }.items():
        with pytest.raises(InputError, match=words):
            load(name)


def test_a_sweeps_own_block_gets_its_part_once_and_a_missing_block_stops_no_other():
    def tonight(name, notify, value=1, days_ago=0):
        nights = Nights(store, now() - timedelta(days=1 + days_ago), prefix=name)
        results = nights(value, plan=plan_of(name=name, notify=notify))
        return SweepNews(name, name, results.state, True, results, None)

    with open_store() as store:
        tonight("stopped", "custom-webhook/quiet", days_ago=20)
        sweeps = [tonight("mine", "custom-webhook/owner", "KeyError"), tonight("other", "custom-webhook/test")]
        sweeps.append(tonight("lost", "custom-webhook/absent"))
    sweeps.append(SweepNews("sweeps/broken.yaml", "broken", "failed", True, None, "line 3: a tab."))
    with receiving() as everyone, listening() as owner, listening() as quiet:
        for name, server in {"owner": owner, "quiet": quiet}.items():
            CustomWebhookNotificationBlock(name=name, url=server.address).save(name, overwrite=True)
        for _ in range(2):
            unsent = Notifier("custom-webhook/test", "night", now(), SiteLinks()).tell(sweeps)
            assert "no block `custom-webhook/absent`" in unsent
    [[whole], [own], [silence]] = everyone, owner.messages, quiet.messages
    assert whole["body"].startswith("3 of 5 sweeps need attention: 2 failing, 1 silent, 2 ok.\n  failing since ")
    assert ("KeyError" in own["body"], "other" in own["body"], own["subject"][-10:]) == (True, False, ": 1 failed")
    assert (silence["subject"].endswith("no run of stopped"), "mine" in silence["body"]) == (True, False)
