"""The demo's story. Each line reports what was observed, and a surprise ends it."""

from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from gateway.errors import GatewayError
from gateway.sandbox.stage import Stage, wait_for


class Story:
    def __init__(self, stage: Stage, scene: Callable[[str], None], tell: Callable[[str], None]) -> None:
        self.stage = stage
        self.sandbox = stage.sandbox
        self.scene = scene
        self.tell = tell
        self.paid: dict[str, Decimal] = {}

    def play(self) -> None:
        self.scene("A payment from each provider")
        first = self.payment("monkeypay", "order-1", "10.50")
        self.payment("celcoin", "order-2", "249.90")
        self.payment("monetarie", "order-3", "32.00")
        self.duplicate()
        self.reordered()
        self.forgery()
        self.denied()
        self.lost()
        self.dispute(first)
        self.outage()
        self.books()

    def payment(self, source: str, order: str, amount: str) -> str:
        id = self.pay(source, order, amount)
        event = self.event(id, "payment.succeeded")
        paid, by = event["data"]["amount"], event["confirmed_by"]
        self.observe(
            f"{source}: the shop got {event['type']} for R$ {paid}, confirmed by {by}",
            (paid, by),
            (amount, "api"),
        )
        return id

    def duplicate(self) -> None:
        self.scene("MonkeyPay sends one webhook three times")
        id = self.pay("monkeypay", "order-4", "18.00", repeat=3)
        outcomes, types = self.settle(id, receipts=3)
        self.observe(
            f"the receipts ended as {', '.join(outcomes)}", outcomes, ["forwarded", "duplicate", "duplicate"]
        )
        self.observe(f"the shop got {', '.join(types)}", types, ["payment.succeeded"])

    def reordered(self) -> None:
        self.scene('"Paid" overtakes "awaiting payment"')
        id = self.create("monkeypay", "order-5", "7.25", late=True)
        self.sandbox.step(id, "succeed")
        self.paid[id] = Decimal("7.25")
        outcomes, types = self.settle(id, receipts=2)
        self.observe(f"the receipts ended as {', '.join(outcomes)}", outcomes, ["forwarded", "stale"])
        self.observe(f"the shop got {', '.join(types)}", types, ["payment.succeeded"])

    def forgery(self) -> None:
        self.scene('Someone forges a "paid"')
        id = self.create("monkeypay", "order-6", "999.00", drop=True)
        (status,) = self.sandbox.step(id, "succeed", forge=True)["webhooks"]
        rejected = wait_for(
            lambda: self.stage.ask("/v1/receipts", outcome="rejected")["items"], "the rejection"
        )
        reason = rejected[0]["reason"].partition(":")[0]
        self.observe(
            f"the gateway answered {status}, and kept it as {reason}",
            (status, reason),
            (401, "signature_wrong"),
        )

    def denied(self) -> None:
        self.scene('A correctly signed "paid" that the API denies')
        id = self.create("monkeypay", "order-7", "500.00", drop=True)
        self.sandbox.step(id, "succeed", lie=True)
        (outcome,), types = self.settle(id, receipts=1)
        self.observe(f"the receipt ended as {outcome}", outcome, "unconfirmed")
        self.observe(f"the shop got only {', '.join(types)}", types, ["payment.pending"])
        (alert,) = self.stage.ask("/v1/trace", q=id)["alerts"]
        self.observe(f"{alert['type']}: {alert['message']}", alert["type"], "alert.unconfirmed")

    def lost(self) -> None:
        self.scene('The "paid" of an open charge gets lost')
        id = self.create("monkeypay", "order-8", "55.00")
        self.event(id, "payment.pending")
        sent = self.sandbox.step(id, "succeed", drop=True)["webhooks"]
        self.paid[id] = Decimal("55.00")
        event = self.event(id, "payment.succeeded")
        self.observe(
            f"{len(sent)} webhooks came, but the gateway asked, and the shop got {event['type']}",
            (sent, event["receipts"]),
            ([], []),
        )

    def dispute(self, id: str) -> None:
        self.scene("The first payer opens a MED dispute, and the merchant wins it")
        dispute = self.sandbox.step(id, "dispute")["payment"]["dispute"]["id"]
        opened = self.event(dispute, "dispute.opened")
        order = opened["data"]["external_id"]
        self.observe(f"the shop got {opened['type']} for {order}", order, "order-1")
        self.sandbox.step(id, "resolve", result="won")
        closed = self.event(dispute, "dispute.closed")
        self.observe(
            f"the shop got {closed['type']}: {closed['data']['result']}", closed["data"]["result"], "won"
        )

    def outage(self) -> None:
        self.scene("The shop is down when a payment comes, and then comes back")
        self.stage.shop.stop()
        id = self.pay("monetarie", "order-9", "64.00")
        failed = wait_for(lambda: self.stage.ask("/v1/trace", q=id)["attempts"], "a failed attempt")[0]
        self.observe(f"the first attempt failed: {failed['error']}", failed["status"], None)
        self.stage.shop.start()
        event = self.event(id, "payment.succeeded")
        self.observe(
            f"the shop is back, and got {event['type']} as {event['id']}", event["id"], failed["event"]
        )

    def books(self) -> None:
        self.scene("The books")
        events = self.stage.shop.events
        released = Counter(event["data"]["id"] for event in events if event["type"] == "payment.succeeded")
        line = f"{released.total()} orders released for {len(self.paid)} payments"
        self.observe(line, released, Counter(self.paid.keys()))
        booked = sum(Decimal(event["data"].get("balance_change", 0)) for event in events)
        paid = sum(self.paid.values())
        self.observe(f"R$ {booked} booked, R$ {paid} paid", booked, paid)

    def create(self, source: str, order: str, amount: str, **trouble: object) -> str:
        return str(self.sandbox.create(source, external_id=order, amount=amount, **trouble)["payment"]["id"])

    def pay(self, source: str, order: str, amount: str, **trouble: object) -> str:
        id = self.create(source, order, amount, drop=True)
        self.sandbox.step(id, "succeed", **trouble)
        self.paid[id] = Decimal(amount)
        return id

    def event(self, id: str, type: str) -> Any:
        return wait_for(
            lambda: next((each for each in self.received(id) if each["type"] == type), None), type
        )

    def received(self, id: str) -> list[Any]:
        return [event for event in self.stage.shop.events if event["data"]["id"] == id]

    def settle(self, id: str, receipts: int) -> tuple[list[str], list[str]]:
        """In the end: a payment's receipts' outcomes, and the types that the shop got."""

        def outcomes() -> list[str] | None:
            trace = self.stage.ask("/v1/trace", q=id)
            ended = [receipt["outcome"] for receipt in trace["receipts"] if receipt["outcome"] != "pending"]
            delivered = all(delivery["state"] == "delivered" for delivery in trace["deliveries"])
            return ended if len(ended) == receipts and delivered else None

        return wait_for(outcomes, "the receipts' outcomes"), [event["type"] for event in self.received(id)]

    def observe(self, line: str, seen: object, expected: object) -> None:
        if seen != expected:
            raise GatewayError(f"the demo saw something wrong: {line}; it expected {expected}")
        self.tell(line)
