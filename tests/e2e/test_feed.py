import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.gateway import AUDITOR
from tests.support.servers import eventually

READER, REFUNDS = "reader-token-0123456789", "refunds-token-0123456789"
SETTINGS = {"consumers": {"reader.token": READER, "refunds": {"token": REFUNDS, "events": ["*.refunded"]}}}


def ask(gateway, token=READER, **query):
    return gateway.admin.get("/v1/feed", params=query, headers={"authorization": f"Bearer {token}"})


def read(gateway, token=READER, **query):
    page = ask(gateway, token, **query).raise_for_status().json()
    return [event["data"]["id"] for event in page["items"]], page["next"]


def pay(gateway, **more):
    gateway.outcomes(id := gateway.pay(**more))
    return id


def behind(gateway, name):
    return next(each["backlog"] for each in gateway.get("status")["consumers"] if each["name"] == name)


def test_pages_go_in_order_hold_only_the_subscription_and_show_in_status(running):
    _, start = read(running, limit=1000)
    ids = [pay(running) for _ in range(5)] + [pay(running, status="refunded")]
    first, cursor = read(running, after=start, limit=4)
    eventually(lambda: behind(running, "reader") == 6)
    second, end = read(running, after=cursor)
    assert (first, second, read(running, after=end)) == (ids[:4], ids[4:], ([], end))
    assert read(running, REFUNDS, after=start, limit=1)[0] == ids[-1:]
    eventually(lambda: behind(running, "reader") == 0)
    assert running.get("deliveries", consumer="reader")["items"] == []
    assert running.shop.wait(ids[0], "payment.succeeded") == ask(running, after=start).json()["items"][0]


def test_a_long_poll_waits_for_an_event_of_its_own(running):
    _, start = read(running, REFUNDS, limit=1000)
    assert ask(running, REFUNDS, after=start, wait=0.3).elapsed.total_seconds() >= 0.3
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(read, running, REFUNDS, after=start, wait=15)
        pay(running)
        assert not waiting.done()
        assert [pay(running, status="refunded")] == waiting.result()[0]


def test_a_stream_resumes_from_the_last_event_id(running):
    def next_event(last_id, then=lambda: None):
        headers = {
            "authorization": f"Bearer {READER}",
            "accept": "text/event-stream",
            "last-event-id": last_id,
        }
        with running.admin.stream("GET", "/v1/feed", headers=headers) as stream:
            assert stream.headers["content-type"].startswith("text/event-stream")
            then()
            fields = {}
            for line in stream.iter_lines():
                fields.update([line.partition(": ")[::2]])
                if "data" in fields:
                    return fields["id"], fields["event"], json.loads(fields["data"])["data"]["id"]
        return None

    ids = []
    cursor, *first = next_event(
        read(running, limit=1000)[1], lambda: ids.extend([pay(running), pay(running)])
    )
    assert [first, list(next_event(cursor)[1:])] == [["payment.succeeded", id] for id in ids]


@pytest.mark.parametrize(
    ("token", "query", "status", "named"),
    [
        (READER, {"after": "nonsense"}, 400, "after"),
        (READER, {"after": "cur_00000000ffffffff00000000"}, 410, "restore"),
        (READER, {"limit": 0}, 400, "limit"),
        (READER, {"wait": "nan"}, 400, "wait"),
        (READER, {"wait": "soon"}, 400, "wait"),
        (AUDITOR, {}, 403, "consumer"),
        ("guess", {}, 401, "token"),
    ],
)
def test_a_bad_request_is_told_why(running, token, query, status, named):
    answer = ask(running, token, **query)
    assert (answer.status_code, named in answer.json()["detail"]) == (status, True)


def test_a_consumers_token_opens_nothing_else(running):
    for path in ("events", "status", "trace?q=a", "deliveries"):
        assert (
            running.admin.get(f"/v1/{path}", headers={"authorization": f"Bearer {READER}"}).status_code == 403
        )


def test_a_new_reader_starts_with_the_next_event_a_replay_gives_it_the_past_and_a_pause_holds(gateway):
    past = pay(gateway.start())
    gateway.stop()
    gateway.set(SETTINGS)
    present = pay(gateway.start())
    assert read(gateway)[0] == [present]
    assert gateway.act("replay", consumer="reader")["count"] == 2
    gateway.act("consumers/reader/pause")
    held, cursor = read(gateway)
    gateway.act("consumers/reader/resume")
    assert (held, read(gateway, after=cursor)[0]) == ([], [past, present])


def test_a_cursor_from_after_the_backup_is_gone_and_an_open_stream_does_not_hold_up_the_stop(on_sqlite):
    gateway = on_sqlite
    gateway.set(SETTINGS)
    pay(gateway.start())
    _, kept = read(gateway)
    gateway.run("db", "backup", gateway.folder / "backup.db")
    pay(gateway)
    _, lost = read(gateway)
    headers = {"authorization": f"Bearer {READER}", "accept": "text/event-stream"}
    with gateway.admin.stream("GET", "/v1/feed", headers=headers) as stream:
        assert gateway.stop() == [0]
        assert stream.read().count(b"data: ") == 2
    gateway.set({"database.url": "sqlite:///backup.db"})
    other = pay(gateway.start())
    assert (ask(gateway, after=lost).status_code, read(gateway, after=kept)[0]) == (410, [other])
