"""The Kubernetes API as a source."""

from connectors.core.source import SourceType
from connectors.kubernetes.settings import KubernetesSettings

KUBERNETES = SourceType(
    name="kubernetes",
    about="Changes and the state of workloads, from the Kubernetes API",
    settings=KubernetesSettings,
    signals=("changes",),
    shows_the_present=True,
    slow_imports=("connectors.kubernetes.changes", "connectors.kubernetes.state"),
    advice="Check the settings under $name, and the rights that docs/how-to/kubernetes.md lists.",
)
