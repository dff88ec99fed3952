"""The customers. They come in waves, and on schedule however slow the shop is."""

import json
import math
import random
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from shop.flags import Flag, Flags
from shop.load import deal
from shop.wire import Connections, Request

REQUESTS_PER_SECOND = 8
WAVE_SHARE, WAVE_SECONDS = 0.25, 47
BUSY_TIMES = 2.5


def customer_requests(chance: random.Random) -> Iterator[Request]:
    for page in deal(chance, ["product"] * 11 + ["checkout"] * 5 + ["orders"] * 4):
        product, headers = chance.randint(100, 199), {"x-session": str(chance.randint(1, 500))}
        if page == "checkout":
            basket = {"product": product, "quantity": chance.randint(1, 3)}
            yield Request("POST", "/checkout", json.dumps(basket).encode(), headers)
        else:
            yield Request("GET", f"/products/{product}" if page == "product" else "/orders", headers=headers)


def main(port: int, flags: Flags, chance: random.Random) -> None:
    site = Connections(port, timeout=15)
    due = time.monotonic()
    with ThreadPoolExecutor(max_workers=20 * REQUESTS_PER_SECOND) as customers:
        for request in customer_requests(chance):
            wave = 1 + WAVE_SHARE * math.sin(math.tau * due / WAVE_SECONDS)
            rate = REQUESTS_PER_SECOND * wave * (BUSY_TIMES if flags.is_on(Flag.BUSY_HOUR) else 1)
            due += chance.uniform(0.1, 1.9) / rate
            time.sleep(max(0, due - time.monotonic()))
            customers.submit(site.send, request)


if __name__ == "__main__":
    main(int(sys.argv[1]), Flags(sys.argv[2]), random.Random(sys.argv[3]))
