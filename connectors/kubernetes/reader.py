"""Reading several kinds at once, so that one which is forbidden, broken or slow costs only itself."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from connectors.core.errors import SourceError
from connectors.core.http.deadline import Deadline
from connectors.kubernetes.api import KubernetesApi, KubernetesApiError, Model, path_of
from connectors.kubernetes.objects import ApiModel
from connectors.kubernetes.wording import some_of

Answer = TypeVar("Answer")
Namespaces = Sequence[str | None]  # None is all of them.


class _Resource(ApiModel, frozen=True):
    name: str


class _Group(ApiModel, frozen=True):
    resources: tuple[_Resource, ...] = ()


@dataclass(frozen=True)
class ReadOutcome:
    verb: str
    kind: str
    namespace: str | None
    error: SourceError | None = None


class ObjectReader:
    """Nothing here raises SourceError: what fails is left out, and is in `outcomes`."""

    def __init__(self, api: KubernetesApi, pool: Executor, seconds: float) -> None:
        self._api, self._pool, self._deadline = api, pool, Deadline(seconds)
        self._outcomes: dict[str, list[ReadOutcome]] = {}

    @property
    def outcomes(self) -> list[ReadOutcome]:
        """In the order in which the kinds were asked for."""
        return [outcome for of_kind in self._outcomes.values() for outcome in of_kind]

    def list_all(
        self, model: type[Model], kind: str, namespaces: Namespaces, *, metadata_only: bool = False, selector: str = ""
    ) -> Future[list[Model]]:
        query = {"fieldSelector": selector} if selector else {}

        def read(namespace: str | None) -> list[Model]:
            return list(self._api.list_all(model, path_of(kind, namespace), metadata_only=metadata_only, **query))

        return self._submit("list", kind, [(namespace, partial(read, namespace)) for namespace in namespaces])

    def list_if_installed(self, model: type[Model], kind: str, namespace: str | None) -> Future[list[Model]]:
        def read() -> list[Model] | None:
            try:
                return list(self._api.list_all(model, path_of(kind, namespace)))
            except KubernetesApiError as error:
                # Rights are checked first, so a kind that does not exist is forbidden too.
                if error.status == 404 or (error.status == 403 and not self._is_installed(kind)):
                    return None
                raise

        return self._submit("list", kind, [(namespace, read)])

    def named(self, model: type[Model], kind: str, names: Sequence[tuple[str, str]]) -> Future[list[Model]]:
        """Each is a namespace and a name."""

        def one(namespace: str, name: str) -> list[Model] | None:
            try:
                return [self._api.get(model, path_of(kind, namespace, name))]
            except KubernetesApiError as error:
                if error.status == 404:
                    return None
                raise

        return self._submit("get", kind, [(namespace, partial(one, namespace, name)) for namespace, name in names])

    def _submit(
        self, verb: str, kind: str, reads: Sequence[tuple[str | None, Callable[[], list[Answer] | None]]]
    ) -> Future[list[Answer]]:
        """One thread for each kind, so that a kind that hangs holds up no other. A read of nothing gives None."""
        outcomes = self._outcomes.setdefault(kind, [])

        def read_all() -> list[Answer]:
            found: list[Answer] = []
            for namespace, read in reads:
                try:
                    self._deadline.left()
                    if (items := self._deadline.run(read)) is not None:
                        found += items
                        outcomes.append(ReadOutcome(verb, kind, namespace))
                except TimeoutError:
                    outcomes.append(ReadOutcome(verb, kind, namespace, SourceError.timed_out(self._deadline.seconds)))
                except SourceError as error:
                    outcomes.append(ReadOutcome(verb, kind, namespace, error))
            return found

        return self._pool.submit(read_all)

    def _is_installed(self, kind: str) -> bool:
        try:
            group = self._api.get(_Group, path_of(kind, None).rpartition("/")[0])
        except KubernetesApiError as error:
            return error.status != 404
        return any(resource.name == kind for resource in group.resources)


def what_is_missing(outcomes: Sequence[ReadOutcome]) -> str:
    """One sentence on all that could not be read, or nothing."""
    answered = {(outcome.verb, outcome.kind) for outcome in outcomes if not outcome.error}
    forbidden: dict[str, dict[str, None]] = {}
    broken: dict[str, dict[str, None]] = {}
    for outcome in outcomes:
        what = f"{outcome.kind} in {outcome.namespace}" if (outcome.verb, outcome.kind) in answered else outcome.kind
        if isinstance(outcome.error, KubernetesApiError) and outcome.error.status == 403:
            forbidden.setdefault(outcome.verb, {})[what] = None
        elif outcome.error:
            broken.setdefault(str(outcome.error), {})[what] = None
    parts = [f"may not {verb} {some_of(list(kinds))}" for verb, kinds in forbidden.items()]
    parts += [f"{some_of(list(kinds))}: {reason}" for reason, kinds in broken.items()]
    return f"some changes may be missing: {'; '.join(parts)}" if parts else ""
