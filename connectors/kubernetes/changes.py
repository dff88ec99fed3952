"""What changed in a cluster: rollouts, edits of ConfigMaps, new nodes and Argo CD's syncs. It never reads a Secret."""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from connectors.core.telemetry.change_source import SomeChangesMissing
from connectors.core.telemetry.changes import Change
from connectors.core.telemetry.queries import Window
from connectors.kubernetes.api import connect
from connectors.kubernetes.generated_maps import describe_switch
from connectors.kubernetes.inventory import Inventory, read_details, read_inventory
from connectors.kubernetes.map_edits import edits_of, merge_releases
from connectors.kubernetes.nodes import node_changes
from connectors.kubernetes.reader import ObjectReader, ReadOutcome, what_is_missing
from connectors.kubernetes.revision import as_change
from connectors.kubernetes.settings import KubernetesSettings
from connectors.kubernetes.syncs import with_syncs

_MOST_NAMESPACES = 5  # Enough to show that a name is ambiguous. Previews may give it hundreds.
_THREADS = 8  # One for each kind.
# Together they are less than an investigation waits for changes, so that what has been read by then is kept.
_LIST_SECONDS, _DETAIL_SECONDS = 14, 4


class ClusterChanges:
    name = "kubernetes"

    def __init__(self, settings: KubernetesSettings) -> None:
        self._settings = settings

    def changes(self, window: Window) -> list[Change]:
        """Oldest first, and not masked. Raises SourceError, which is SomeChangesMissing if any kind was read."""
        inventory, outcomes = self._read(window)
        found = with_syncs(_of_workloads(inventory, window), inventory, self._settings)
        found += node_changes(inventory.nodes, inventory.node_removals)
        placed = self._placed([change for change in found if change.time in window], inventory)
        changes = sorted(placed, key=lambda change: change.time)
        if missing := what_is_missing(outcomes):
            raise SomeChangesMissing(missing, changes)
        return changes

    def _placed(self, changes: list[Change], inventory: Inventory) -> Iterator[Change]:
        namespaces: dict[str, set[str]] = defaultdict(set)
        for history in inventory.histories:
            namespaces[history.service].add(history.workload.metadata.namespace)
        for change in changes:
            others = tuple(sorted(namespaces[change.service] - {change.namespace})[:_MOST_NAMESPACES])
            yield change.model_copy(update={"cluster": self._settings.cluster, "other_namespaces": others})

    def _read(self, window: Window) -> tuple[Inventory, list[ReadOutcome]]:
        with connect(self._settings) as api, ThreadPoolExecutor(_THREADS) as pool:
            lists = ObjectReader(api, pool, _LIST_SECONDS)
            inventory = read_inventory(lists, self._settings)
            errors = [outcome.error for outcome in lists.outcomes if outcome.error]
            if len(errors) == len(lists.outcomes):
                raise errors[0]
            details = ObjectReader(api, pool, _DETAIL_SECONDS)
            inventory = read_details(details, inventory, window, self._settings)
        # Events only sharpen what is known, and last an hour, so the rest works without them.
        return inventory, [outcome for outcome in (*lists.outcomes, *details.outcomes) if outcome.kind != "events"]


def _of_workloads(inventory: Inventory, window: Window) -> list[Change]:
    found: list[Change] = []
    for history in inventory.histories:
        rollouts = []
        for revision in history.within(window):
            difference = history.difference(revision)
            switches = describe_switch(history, revision, inventory.config_maps, inventory.map_contents)
            rollouts.append((as_change(history, revision, difference, switches), difference))
        found += merge_releases(rollouts, list(edits_of(history, inventory.config_maps)))
    return found
