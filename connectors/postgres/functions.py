"""Which functions a statement may name. Even without ANALYZE, the planner runs those that are stable or immutable."""

from typing import Any

import psycopg

from connectors.core.errors import SourceError
from connectors.postgres.statement import SqlStatement

# Built in, cheap whatever their arguments, and blind to the data. Some are types or keywords that take brackets.
_HARMLESS = """
    abs age array_length array_position array_to_string bit btrim cardinality ceil char char_length concat concat_ws
    date date_bin date_part date_trunc extract floor initcap interval json_build_array json_build_object
    json_extract_path_text jsonb_array_elements jsonb_array_elements_text jsonb_array_length jsonb_build_array
    jsonb_build_object jsonb_extract_path_text jsonb_set jsonb_typeof left length like lower ltrim make_interval md5 mod
    now numeric overlaps plainto_tsquery position right round row_to_json rtrim split_part starts_with string_to_array
    strpos substr substring text time timestamp timestamptz timezone to_char to_date to_json to_jsonb to_timestamp
    to_tsquery to_tsvector trunc ts_rank unnest upper varchar websearch_to_tsquery
"""
# A volatile function is never run in planning, but one written in SQL is inlined, and what it calls may be.
_RUN_IN_PLANNING = """
SELECT p.proname FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang
WHERE p.prokind = 'f' AND (p.provolatile <> 'v' OR l.lanname = 'sql') AND CASE
    WHEN p.pronamespace = 'pg_catalog'::regnamespace OR l.lanname IN ('c', 'internal')
    THEN p.proname = ANY(%(unknown)s::name[])
    ELSE p.proname = ANY(%(called)s::name[]) OR p.pronargs > 0 AND p.proname = ANY(%(selected)s::name[])
END
ORDER BY p.proname LIMIT 1
"""


def refuse_functions_that_would_run(connection: psycopg.Connection[Any], statement: SqlStatement) -> None:
    names = {
        "unknown": sorted(statement.called.difference(_HARMLESS.split())),
        "called": sorted(statement.called),
        "selected": sorted(statement.selected),
    }
    if found := connection.execute(_RUN_IN_PLANNING, names).fetchone():
        raise SourceError(f"was not asked for a plan: planning could run the function {found.proname}")
