const express = require("express");
const promBundle = require("express-prom-bundle");
const Redis = require("ioredis");
const morgan = require("morgan");

const { CATALOG_URL, ORDERS_URL, PORT, REDIS_URL } = process.env;
const redis = new Redis(REDIS_URL);
const app = express();

app.use(promBundle({ includeMethod: true, includePath: true, promClient: { collectDefaultMetrics: {} } }));
app.use(morgan("combined"));

async function call(url, timeout, options = {}) {
  const response = await fetch(url, { ...options, signal: AbortSignal.timeout(timeout) });
  const text = await response.text();
  if (!response.ok) throw new Error(`Request failed with status code ${response.status}`);
  return JSON.parse(text);
}

app.get("/healthz", (req, res) => res.send("ok"));

app.get("/products/:id", async (req, res) => {
  await redis.set(`session:${req.get("x-session")}`, req.params.id, "EX", 120);
  res.json(await call(`${CATALOG_URL}/products/${req.params.id}`, 2000));
});

app.get("/orders", async (req, res) => res.json(await call(`${ORDERS_URL}/orders/`, 5000)));

app.post("/checkout", express.json(), async (req, res) => {
  const product = await call(`${CATALOG_URL}/products/${req.body.product}`, 2000);
  const body = JSON.stringify({ sku: product.sku, cents: product.cents * req.body.quantity });
  const headers = { "content-type": "application/json" };
  res.status(201).json(await call(`${ORDERS_URL}/checkout/`, 5000, { method: "POST", headers, body }));
});

app.listen(PORT, "127.0.0.1", () => console.log(`storefront listening on port ${PORT}`));
