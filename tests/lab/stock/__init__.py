"""The second lab: a shop of stock parts, whose telemetry is whatever those parts emit by default.

    load -> HAProxy -> storefront (Express) -> HAProxy -> catalog (FastAPI, twice) -> Redis, PostgreSQL
                        |       +-> orders (Django) -> PostgreSQL, the payment provider, a disk
                        +-> Redis      +-> Redis -> worker (Celery) -> PostgreSQL

The code in apps/ is thin, and must never be changed to suit a detector.
"""
