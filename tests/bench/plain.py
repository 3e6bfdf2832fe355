"""The receiver that one would write by hand: one commit per webhook, and eight httpx workers."""

import asyncio
import hmac
import json
import sys
import time
from contextlib import asynccontextmanager

import aiosqlite
import httpx
import uvicorn
from fastapi import FastAPI, HTTPException, Request

port, world, database, secret = sys.argv[1:]
queue, writing = asyncio.Queue(), asyncio.Lock()


async def commit(db, statement, *values):
    # The connection is shared, so without the lock one request would commit the others' rows.
    async with writing:
        cursor = await db.execute(statement, values)
        await db.commit()
        return cursor


async def work(db, client):
    while True:
        row, claim = await queue.get()
        answer = await client.get(f"{world}/resource/transactions/external-id/{claim['externalId']}")
        payment = answer.json()["data"]
        if payment["status"] == "completed":
            await client.post(f"{world}/events", json=payment, headers={"webhook-id": payment["id"]})
        await commit(db, "UPDATE receipts SET done = 1 WHERE id = ?", row)


@asynccontextmanager
async def lifespan(app):
    async with aiosqlite.connect(database) as db, httpx.AsyncClient(trust_env=False) as client:
        await db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "CREATE TABLE receipts (id INTEGER PRIMARY KEY, key TEXT UNIQUE, body BLOB, done INTEGER)"
        )
        workers = [asyncio.create_task(work(db, client)) for _ in range(8)]
        yield {"db": db}
        for worker in workers:
            worker.cancel()


app = FastAPI(lifespan=lifespan)


@app.get("/readyz")
async def ready():
    return {}


@app.post("/webhooks/shop")
async def receive(request: Request):
    body, timestamp = await request.body(), request.headers["x-webhook-timestamp"]
    expected = hmac.new(secret.encode(), f"{timestamp}.".encode() + body, "sha256").hexdigest()
    if not hmac.compare_digest(expected, request.headers["x-webhook-signature"]):
        raise HTTPException(401)
    if abs(time.time() - int(timestamp)) > 300:
        raise HTTPException(401)
    claim, db = json.loads(body), request.state.db
    key = f"{claim['id']}/{claim['updatedAt']}"
    cursor = await commit(db, "INSERT OR IGNORE INTO receipts (key, body) VALUES (?, ?)", key, body)
    if cursor.rowcount:
        queue.put_nowait((cursor.lastrowid, claim))
    return {"received": True}


uvicorn.run(app, port=int(port), access_log=False, log_level="error")
