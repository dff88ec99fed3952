"""The list of sources, and what is read from it."""

from contextlib import ExitStack, closing
from importlib.util import find_spec

import pytest

from connectors.core.config.spelling import fields_of, type_at
from connectors.sources import SOURCE_TYPES, SourceSettings
from investigator.analysis.gather.connect import connect_context
from investigator.analysis.gather.conventions import shipped_conventions
from investigator.domain.settings import Settings

URL = {"url": "http://127.0.0.1:9"}  # Connecting asks nothing.


def stores(**sections):
    settings = Settings(**sections)
    context = connect_context(settings, shipped_conventions())
    with ExitStack() as opened:
        found = []
        for source in settings.sources:
            for signal, store in source.connect(context).items():
                opened.enter_context(closing(store))
                found.append((source.name, signal))
        return found


def test_each_line_of_the_list_has_the_name_and_the_model_of_its_record():
    assert list(SourceSettings.model_fields) == [source.name for source in SOURCE_TYPES]
    for source in SOURCE_TYPES:
        section = type_at(SourceSettings, source.name)
        assert (fields_of(section) or fields_of(type_at(section, "any"))) == fields_of(source.settings)


@pytest.mark.parametrize(
    "source", [source for source in SOURCE_TYPES if {"traces", "logs"} & {*source.signals}], ids=lambda s: s.name
)
def test_a_source_alone_opens_a_store_for_each_of_its_signals(source):
    assert sorted(stores(**{source.name: URL})) == sorted((source.name, signal) for signal in source.signals)


@pytest.mark.parametrize("server", ["jaeger", "tempo"])
def test_beside_a_tracing_server_elasticsearch_gives_traces_only_from_an_index_that_is_named(server):
    assert stores(elasticsearch=URL, **{server: URL}) == [(server, "traces"), ("elasticsearch", "logs")]
    assert ("elasticsearch", "traces") in stores(elasticsearch=URL | {"trace_index": "spans"}, **{server: URL})


def test_each_database_is_a_source_but_is_not_enough_to_investigate():
    settings = Settings(postgres={name: {"url": "postgresql://127.0.0.1/db"} for name in ("orders", "a.b")})
    assert [source.address for source in settings.sources] == ["postgres.orders", "postgres.a.b"]
    assert not settings.has_sources
    assert Settings(kubernetes={}).has_sources


@pytest.mark.parametrize("module", [module for source in SOURCE_TYPES for module in source.slow_imports])
def test_what_workers_import_at_their_start_exists(module):
    assert find_spec(module)
