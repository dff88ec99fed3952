"""The baseline of the webhook: a FastAPI route that inserts the body into SQLite, with the service's settings."""

import sqlite3
import sys

import uvicorn
from fastapi import FastAPI, Request, Response

app = FastAPI()
database = sqlite3.connect(sys.argv[2], isolation_level="IMMEDIATE")
database.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE bodies (body BLOB)")


@app.post("/webhooks/alertmanager")
async def store(request: Request) -> Response:
    """In the event loop, which is faster than in a thread."""
    body = await request.body()
    with database:
        database.execute("INSERT INTO bodies VALUES (?)", [body])
    return Response(status_code=202)


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
