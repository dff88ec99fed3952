"""The payment provider. It fails one charge in 25, which is 1% of the shop's requests."""

import random
import sys
import threading
import time

from shop.flags import Flag, Flags
from shop.load import deal
from shop.wire import Request, Response, serve

SLOW_SECONDS = 3


def main(port: int, flags: Flags, chance: random.Random) -> None:
    works, dealing = deal(chance, [True] * 24 + [False]), threading.Lock()

    def charge(request: Request) -> Response:
        if not request.headers.get("authorization", "").startswith("Bearer live-"):
            return Response.of(401, error="invalid key")
        time.sleep(chance.uniform(0.04, 0.08) + SLOW_SECONDS * flags.is_on(Flag.SLOW_PROVIDER))
        with dealing:
            return Response.of(200, paid=True) if next(works) else Response.of(503, error="try again later")

    serve(port, charge)


if __name__ == "__main__":
    main(int(sys.argv[1]), Flags(sys.argv[2]), random.Random(sys.argv[3]))
