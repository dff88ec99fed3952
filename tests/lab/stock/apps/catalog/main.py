import json
import os
from pathlib import Path

import redis
from fastapi import FastAPI
from prometheus_fastapi_instrumentator import Instrumentator
from psycopg2.pool import ThreadedConnectionPool

app = FastAPI()
Instrumentator().instrument(app).expose(app)
cache = redis.Redis.from_url(os.environ["REDIS_URL"])
pool = ThreadedConnectionPool(3, 40, os.environ["DATABASE_URL"])
previews = {}


def query(statement, *values):
    connection = pool.getconn()
    try:
        with connection, connection.cursor() as cursor:
            cursor.execute(statement, values)
            return cursor.fetchone()
    finally:
        pool.putconn(connection)


def find_product(product_id):
    if cached := cache.get(f"product:{product_id}"):
        return json.loads(cached)
    sku, cents, discount = query("SELECT sku, cents, discount FROM products WHERE id = %s", product_id)
    product = {"sku": sku, "cents": cents, "discount": discount}
    cache.set(f"product:{product_id}", json.dumps(product), ex=20)
    return product


def preview_of(product):
    key = os.urandom(8).hex()
    previews[key] = product["sku"].encode() * 600_000
    return f"/previews/{key}"


@app.get("/products/{product_id}")
def read_product(product_id: int):
    product = find_product(product_id)
    (product["stock"],) = query("SELECT sum(quantity) FROM stock_movements WHERE sku = %s", product["sku"])
    if "previews" in Path(os.environ["FEATURES_FILE"]).read_text().split():
        product["preview"] = preview_of(product)
    return product
