"""Which service and signal an exported series is of, by its labels, its legend and the name of its file."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import polars as pl

from connectors.core.config.spelling import folded
from connectors.core.errors import InputError
from connectors.core.telemetry.aliases import Aliases
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.labels import REPLICA_LABELS, NamingLabels, first_of
from connectors.core.telemetry.workloads import workload_of
from connectors.core.text import excerpt
from connectors.prometheus.naming import SeriesNaming
from connectors.recording.files import RecordingFile
from connectors.recording.legends import splitting
from connectors.recording.signals import SIGNALS, known_signal
from connectors.recording.units import factor_of, split_unit

_MESH_LABELS = ("destination_canonical_service", "destination_workload", "destination_service_name")
_NAMING = NamingLabels(service=(*_MESH_LABELS, *NamingLabels().service, "workload", "container"), ranked=True)
NAMING_LABELS = {*_NAMING.service, *_NAMING.namespace, *_NAMING.cluster, *_NAMING.instance, *_NAMING.node}

_SERIES = ("service", "namespace", "cluster", "instance", "signal")
_COLUMNS = pl.Schema({"series": pl.Int64(), **dict.fromkeys((*_SERIES, "node"), pl.String()), "factor": pl.Float64()})
# Its extensions, and what Grafana and browsers add to a download's name.
_FILE_SUFFIX = re.compile(r"(-data(-as-\w+)?-\d{4}-.*|( ?\(\d+\))?(\.(csv|tsv|txt|jsonl?|gz))+)$", re.IGNORECASE)
_BETWEEN_WORDS = re.compile(r"[\s_.:/|,()\[\]-]+")
_SEPARATORS = " _.:/|,()[]-"
_TOKEN = re.compile(r"[A-Za-z][\w.-]*")
_QUANTILE = re.compile(r"p\d\d|mean", re.IGNORECASE)
# Default names, and words for what is measured. They name no service and no signal of the user's own.
_NO_NAME = re.compile(
    r"(metrics?|data|export|explore|download|query(range)?|result|response|out(put)?|prom(etheus)?|grafana|paneltitle"
    r"|newpanel|value(#\w+)?|\w?series|)\d*"
)
_NO_SERVICE = re.compile(
    r"total|all|sum|avg|mean|max|min|p\d+|errors?|requests?|rate|ratio|latency|success|https?|grpc"
)
_SPELLINGS = {
    **{signal: signal for signal in SIGNALS if "_" in signal},
    **{f"{signal[-3:]}_{signal[:-4]}": signal for signal in SIGNALS if re.search(r"_p\d\d$", signal)},
    "mean_latency": "latency_mean",
    "restarts": "restarts",
}
_COUNTERS = ("_total", "_count", "_sum", "_bucket")
_NAME_SIGNAL = "name the file after its signal, as in error_ratio{0}, request_rate{0} or latency_p99{0}"


@dataclass(frozen=True)
class ExportedSeries:
    labels: Mapping[str, str] = field(default_factory=dict)
    legend: str = ""
    in_percent: bool = False

    def __str__(self) -> str:
        labels = ", ".join(f'{key}="{value}"' for key, value in self.labels.items() if key != "__name__")
        text = self.labels.get("__name__", self.legend) + (f"{{{labels}}}" if labels or not self.legend else "")
        return excerpt(text, 120)


@dataclass(frozen=True)
class _Name:
    """What a legend or a title says."""

    signal: str | None
    rest: str
    unit: str

    @classmethod
    def of(cls, text: str, in_percent: bool) -> "_Name":
        if signal := known_signal(text):
            return cls(signal, "", "")
        bare, unit = split_unit(text)
        if in_percent or unit == "%":  # Otherwise it may be errors a second.
            bare = re.sub(r"error([ _-]*)rate", r"error\1ratio", bare, flags=re.IGNORECASE)
        for phrase, signal in _phrases():
            if match := phrase.search(bare):
                return cls(signal, (bare[: match.start()] + bare[match.end() :]).strip(_SEPARATORS), unit)
        before, _, last = bare.rpartition(".")
        return cls("up", before, unit) if last == "up" else cls(None, bare.strip(), unit)

    @property
    def is_default(self) -> bool:
        return _NO_NAME.fullmatch(folded(self.rest)) is not None

    @property
    def service(self) -> str:
        is_one = _TOKEN.fullmatch(self.rest) and not self.is_default and not _NO_SERVICE.fullmatch(self.rest.lower())
        return self.rest if is_one else ""


class _Unnamed(Exception):
    """With what is wrong, and how to put it right."""


def named_samples(file: RecordingFile, exported: Sequence[ExportedSeries], samples: pl.DataFrame) -> pl.DataFrame:
    """Adds the names, and the `factor` to the signal's unit, to samples whose `series` is a position in `exported`.

    Series that cannot be named are left out, with a note. Raises InputError if that is all of them.
    """
    namer = _Namer(file, exported)
    rows = []
    problems: dict[int, str] = {}
    for number in samples["series"].unique().sort():
        try:
            rows.append((number, *namer.name(exported[number])))
        except _Unnamed as problem:
            problems[number] = f"{exported[number]} {problem}"
    named = samples.join(pl.DataFrame(rows, _COLUMNS, orient="row"), on="series", maintain_order="left")
    problems |= _parts_of_one(named, exported)
    if problems:
        first = next(iter(problems.values()))
        named = named.filter(~pl.col("series").is_in(list(problems)))
        if named.is_empty():
            raise InputError.at(file, None, f"the series {first}")
        file.note(None, f"left out {len(problems)} of {len(exported)} series: {first}", dropped=True)
    for assumed in namer.assumptions[:3]:
        file.note(None, assumed)
    return named


def _parts_of_one(named: pl.DataFrame, exported: Sequence[ExportedSeries]) -> dict[int, str]:
    """Series that differ only in a route or a status, say. Ratios and quantiles cannot be added up afterwards."""
    clashes = named.group_by(*_SERIES, "time").agg(pl.col("series").unique().sort())["series"]
    problems: dict[int, str] = {}
    for numbers in sorted(clashes.filter(clashes.list.len() > 1).unique().to_list()):
        first, *others = (exported[number].labels for number in numbers)
        differing = {key for other in others for key, _ in other.items() ^ first.items()}
        if not differing or not differing <= set(REPLICA_LABELS):
            apart = f", set apart by {', '.join(sorted(differing))}" if differing else ""
            cause = f"is one of several for one service and signal{apart}; aggregate them, as in sum by (service) (...)"
            problems |= {number: f"{exported[number]} {cause}" for number in numbers}
    return problems


class _Namer:
    def __init__(self, file: RecordingFile, exported: Sequence[ExportedSeries]) -> None:
        self.assumptions: list[str] = []
        self._title = _FILE_SUFFIX.sub("", file.place.rpartition("/")[2])
        self._extension = ".json" if ".json" in file.path.name.lower() else ".csv"
        self._naming = SeriesNaming([(_NAMING, series.labels) for series in exported], Aliases())
        self._legends_are_signals = any(known_signal(split_unit(series.legend)[0]) for series in exported)
        self._no_services = splitting({_Name.of(series.legend, series.in_percent).rest for series in exported})
        self._is_alone = len(exported) == 1

    def name(self, series: ExportedSeries) -> tuple[str, str, str, str, str, str, float]:
        """Raises _Unnamed."""
        labels = self._naming.own(_NAMING, series.labels)
        metric = labels.get("__name__", "")
        title = _Name.of(self._title, series.in_percent)
        legend = self._legend(labels.get("signal") or metric or series.legend, title, series.in_percent)
        labelled = self._naming.name(_NAMING, series.labels)
        legend_is_signal = bool(labelled or metric or "signal" in labels or self._legends_are_signals)
        signal = self._signal(legend, title, legend_is_signal)
        if metric.endswith(_COUNTERS) and signal != "restarts" and not known_signal(metric):
            fix = _NAME_SIGNAL.format(self._extension)
            raise _Unnamed(f"is a running count; export a rate or a ratio of it, and {fix}")
        instance = first_of(labels, _NAMING.instance)
        if labelled:
            service = labelled.service
        else:
            names_none = metric or (legend_is_signal and not legend.signal) or legend.rest in self._no_services
            given = "" if names_none else legend.service
            service = self._unlabelled_service(given, title, labels)
            instance = instance or (given if workload_of(given) == service.name != given else "")
        unit = legend.unit or title.unit
        factor = factor_of(unit, signal) if unit else 1
        if factor is None:
            raise _Unnamed(f"is in {unit}, which is no unit of {signal}; check the signal's name")
        return (
            service.name,
            service.namespace,
            service.cluster,
            instance,
            signal,
            first_of(labels, _NAMING.node),
            factor,
        )

    def _legend(self, text: str, title: _Name, in_percent: bool) -> _Name:
        """A panel named Latency may have its quantiles in the legend."""
        legend = _Name.of(text, in_percent)
        if not legend.signal and folded(title.rest) == "latency":
            for word in filter(_QUANTILE.fullmatch, _BETWEEN_WORDS.split(legend.rest)):
                rest = "".join(legend.rest.rsplit(word, 1)).strip(_SEPARATORS)
                return _Name(known_signal(f"latency_{word}") or f"latency_{word}", rest, legend.unit)
        return legend

    def _signal(self, legend: _Name, title: _Name, legend_is_signal: bool) -> str:
        if legend.signal:
            return legend.signal
        if title.signal and not self._legends_are_signals:
            if title.rest and not self._titled_service(title) and not title.is_default:
                self._assume(f"{self._title!r} was taken to mean {title.signal}; if it does not, rename the file")
            return title.signal
        own = legend if legend_is_signal and not legend.is_default else title
        fix = _NAME_SIGNAL.format(self._extension)
        if own.is_default:
            raise _Unnamed(f"does not say which signal it is; {fix}, or add a column or a label `signal`")
        self._assume(f"{excerpt(own.rest, 120)!r} is no known signal, so it weighs little; if it is one, {fix}")
        return own.rest

    def _unlabelled_service(self, in_legend: str, title: _Name, labels: Mapping[str, str]) -> Identity:
        in_title = self._titled_service(title) or (title.service if self._legends_are_signals else "")
        name = in_title if in_title and (self._is_alone or not in_legend) else _without_pod_suffix(in_legend)
        if not name:
            raise _Unnamed(
                "does not say which service it is of; keep a label or a column `service`, "
                "as in sum by (service) (...), "
                f"or name the file SERVICE.SIGNAL{self._extension}, as in checkout.error_ratio{self._extension}"
            )
        return Identity(name, first_of(labels, _NAMING.namespace), first_of(labels, _NAMING.cluster))

    def _titled_service(self, title: _Name) -> str:
        """Only before a dot: in "HTTP error ratio", the first word is no service."""
        return title.service if title.signal and self._title.startswith(f"{title.rest}.") else ""

    def _assume(self, text: str) -> None:
        if text not in self.assumptions:
            self.assumptions.append(text)


def _without_pod_suffix(name: str) -> str:
    """An ordinal stays, since it may be part of a service's name."""
    return name if name.rpartition("-")[2].isdigit() else workload_of(name)


@cache
def _phrases() -> list[tuple[re.Pattern[str], str]]:
    """Each with its signal, the longest first. They are slow to compile, and most recordings need none."""
    patterns = {name: rf"(?<![a-z0-9]){name.replace('_', r'[ _-]*')}(?![a-z0-9])" for name in _SPELLINGS}
    longest_first = sorted(_SPELLINGS, key=len, reverse=True)
    return [(re.compile(patterns[name], re.IGNORECASE), _SPELLINGS[name]) for name in longest_first]
