"""gRPC's status codes, which Connect shares, under the old and the new semantic conventions."""

import polars as pl

NAMES = (
    *("OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND", "ALREADY_EXISTS"),
    *("PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED", "OUT_OF_RANGE", "UNIMPLEMENTED"),
    *("INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED"),
)
# Each with the HTTP status that means the same.
REFUSALS = {3: 400, 5: 404, 7: 403, 8: 429, 16: 401}
# Those that the conventions count as a server's errors.
SERVER_ERRORS = (2, 4, 12, 13, 14, 15)

_STATUS = r'"rpc\.(?:grpc\.status_code|response\.status_code|connect_rpc\.error_code)":"?(\w+)'
# In another system, such as JSON-RPC, a number means something else.
_IS_GRPC = r'"rpc\.grpc\.status_code":|"rpc\.system(?:\.name)?":"grpc"'
_BY_NUMBER = {str(code): code for code in range(len(NAMES))}
_BY_NAME = {name.replace("_", ""): code for code, name in enumerate(NAMES)} | {"CANCELED": 1}


def rpc_codes(attributes: pl.Series) -> pl.Series:
    """Null where there is none. gRPC writes NOT_FOUND, Connect not_found, and Go NotFound."""
    said = attributes.str.extract(_STATUS)
    if said.null_count() == len(said):
        return said.cast(pl.Int8)
    named = (
        said.str.replace_all("_", "").str.to_uppercase().replace_strict(_BY_NAME, default=None, return_dtype=pl.Int8)
    )
    numbered = said.replace_strict(_BY_NUMBER, default=None, return_dtype=pl.Int8)
    return pl.select(pl.coalesce(named, pl.when(attributes.str.contains(_IS_GRPC)).then(numbered))).to_series()
