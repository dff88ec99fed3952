CREATE TABLE products (id integer PRIMARY KEY, sku text NOT NULL, cents integer NOT NULL, discount integer);
INSERT INTO products
SELECT id, 'SKU-' || id, 500 + id * 7, CASE WHEN mod(id, 2) = 0 THEN 10 END FROM generate_series(100, 199) AS id;

CREATE TABLE orders (
    id bigserial PRIMARY KEY,
    sku text NOT NULL,
    cents integer NOT NULL,
    receipt_sent boolean NOT NULL
);
INSERT INTO orders (sku, cents, receipt_sent) SELECT sku, cents, true FROM products;

-- No index on order_number: one scan for a page of orders is cheap enough that no one has missed it.
CREATE TABLE shipments (id bigint NOT NULL, order_number bigint NOT NULL, status text NOT NULL);
INSERT INTO shipments SELECT id, id, 'shipped' FROM generate_series(1, 90000) AS id;
