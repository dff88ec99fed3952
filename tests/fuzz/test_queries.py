"""PromQL and SQL."""

import json
import re

from hypothesis import given
from hypothesis import strategies as st

from connectors.core.masking import Masker
from connectors.postgres.redaction import Redactor
from connectors.postgres.tokens import tokens
from connectors.prometheus import promql
from tests.fuzz.inputs import texts

expressions = texts("up", "rate(a[5m])", " > ", " and ", " or ", "1", "bool ", "(", ")", '{a="b"}', " by (a) ", most=12)
sql = texts("select ", "a", "E'", "'", "$$", "$a$", "/*", "*/", "--", "1e+5", "$1", "%s", "U&", most=12)
LITERALS = [
    lambda text: "'" + text.replace("'", "''") + "'",
    lambda text: "E'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'",
    lambda text: f"$own${text}$own$",
    lambda text: "/* /* " + text.replace("*", "") + " */ PLANTED */",
    lambda text: "--" + re.sub("[\r\n]", "", text) + "\n",
]


@given(texts())
def test_a_quoted_value_is_one_promql_string_that_means_the_value(text):
    written = f'"{promql.quoted(text)}"'
    assert (re.match(promql.STRING, written + '"')[0], json.loads(written)) == (written, text)
    assert re.fullmatch(promql.any_of([text, "other"]), text)
    assert promql.metrics_in(promql.series("up", f"a={written}")) == ["up"]


@given(expressions)
def test_taking_the_threshold_off_twice_is_taking_it_off_once(expression):
    measured = promql.without_threshold(expression)
    assert promql.without_threshold(measured) == measured
    assert all(promql.label_name(name) == name for name in promql.metrics_in(expression))


@given(sql)
def test_sql_tokens_make_up_the_text(text):
    found = list(tokens(text))
    assert "".join(token.text for token in found) == text
    assert all(token.kind and token.text for token in found)


@given(st.lists(st.tuples(st.sampled_from(LITERALS), sql), min_size=1, max_size=3), st.integers(0, 20))
def test_no_literal_or_comment_survives_even_in_a_statement_that_was_cut(literals, lost):
    statement = "select " + " , ".join(write(f"{text}PLANTED") for write, text in literals)
    redactor, cut = Redactor(Masker()), statement[: len(statement) - lost]
    assert "PL" not in redactor.statement(cut) + redactor.plan(cut)
