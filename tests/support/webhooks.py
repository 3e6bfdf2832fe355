"""Webhooks as the providers' pages describe them, with no help from the gateway's code."""

import hashlib
import hmac
import json
import time
import uuid

SECRET = "whsec_the-providers-secret"


def as_bytes(body):
    return body if isinstance(body, bytes) else json.dumps(body).encode()


def sign(provider, body, secret=SECRET, timestamp=None):
    timestamp = str(int(time.time()) if timestamp is None else timestamp)
    signed = as_bytes(body) if provider == "celcoin" else timestamp.encode() + b"." + as_bytes(body)
    digest = hmac.new(secret.encode(), signed, hashlib.sha256).hexdigest()
    if provider == "monkeypay":
        return {"x-webhook-timestamp": timestamp, "x-webhook-signature": digest}
    return {f"x-{provider}-timestamp": timestamp, f"x-{provider}-signature": f"sha256={digest}"}


def new_id():
    return str(uuid.uuid4())


def at(second):
    return f"2026-11-03T09:{second // 60:02}:{second % 60:02}.000Z"


def transaction(id, status="completed", version=1, **more):
    """A MonkeyPay transaction."""
    return {
        "id": id,
        "transactionId": id,
        "externalId": f"order-{id}",
        "type": "pix_in",
        "status": status,
        "amount": 42.7,
        "method": "pix",
        "endToEnd": f"E{id.replace('-', '')[:31]}",
        "sender": {
            "name": "Nome Sigiloso",
            "document": "39053344705",
            "bankIspb": "11110001",
            "bankName": "Banco A",
        },
        "receiver": {
            "name": "Loja",
            "document": "12ABC34501DE35",
            "bankIspb": "2222B002",
            "bankName": "Banco B",
        },
        "errorMessage": None,
        "createdAt": at(0),
        "updatedAt": at(version),
        **more,
    }
