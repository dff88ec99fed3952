"""What runs pods and scales them, as the API gives it."""

from collections.abc import Sequence
from typing import Any, ClassVar

from pydantic import AwareDatetime

from connectors.core.telemetry.cluster import Cluster
from connectors.core.telemetry.cluster_objects import Autoscaler, Job, ObjectRef, Workload
from connectors.core.telemetry.identity import Identity
from connectors.kubernetes.objects import ApiModel, at
from connectors.kubernetes.state_wire import WireObject, amount
from connectors.kubernetes.template import PodTemplate


class WireDeployment(WireObject, frozen=True):
    KIND: ClassVar[str] = "deployment"

    wanted: int = at("spec", "replicas", default=0)
    ready: int = at("status", "readyReplicas", default=0)
    updated: int = at("status", "updatedReplicas", default=0)
    paused: bool = at("spec", "paused", default=False)
    template: PodTemplate | None = at("spec", "template")

    def to_domain(self) -> Cluster:
        workload = Workload(
            **self.base_fields(self.KIND),
            **self.model_dump(include={"wanted", "ready", "updated", "paused"}),
            stalled=self.condition("Progressing", "False"),
            refused=self.condition("ReplicaFailure", "True"),
        )
        name = self.template and self.template.service_name
        return Cluster(
            workloads=(workload,), services=((workload.ref, Identity(name, self.namespace)),) if name else ()
        )


class WireStatefulSet(WireDeployment, frozen=True):
    KIND = "statefulset"


class WireDaemonSet(WireDeployment, frozen=True):
    KIND = "daemonset"

    wanted: int = at("status", "desiredNumberScheduled", default=0)
    ready: int = at("status", "numberReady", default=0)
    updated: int = at("status", "updatedNumberScheduled", default=0)


class WireReplicaSet(WireObject, frozen=True):
    def to_domain(self) -> Cluster:
        return Cluster(owners=self.owned("replicaset"))


class WireJob(WireObject, frozen=True):
    started: AwareDatetime | None = at("status", "startTime")
    active: int = at("status", "active", default=0)

    def to_domain(self) -> Cluster:
        failure = self.condition("Failed", "True") or self.condition("FailureTarget", "True")
        job = Job(**self.base_fields("job"), started=self.started, active=self.active > 0, failure=failure)
        return Cluster(jobs=(job,), owners=self.owned("job"))


class _Metric(ApiModel, frozen=True, extra="allow"):
    """Its figures are under a key that its type names, such as `resource` or `pods`."""

    type: str = ""

    @property
    def _body(self) -> dict[str, Any]:
        return dict((self.model_extra or {}).get(self.type[:1].lower() + self.type[1:]) or {})

    @property
    def name(self) -> str:
        return str(self._body.get("name") or self._body.get("metric", {}).get("name", ""))

    def figures(self, side: str) -> dict[str, float]:
        given = self._body.get(side, {})
        found = {form: amount(given.get(form)) for form in ("averageUtilization", "averageValue", "value")}
        return {form: value for form, value in found.items() if value is not None}


class WireAutoscaler(WireObject, frozen=True):
    target_kind: str = at("spec", "scaleTargetRef", "kind", default="")
    target_name: str = at("spec", "scaleTargetRef", "name", default="")
    least: int = at("spec", "minReplicas", default=1)
    most: int = at("spec", "maxReplicas", default=1)
    current: int = at("status", "currentReplicas", default=0)
    scaled: AwareDatetime | None = at("status", "lastScaleTime")
    wanted: Sequence[_Metric] = at("spec", "metrics", default=())
    measured: Sequence[_Metric] | None = at("status", "currentMetrics")

    def to_domain(self) -> Cluster:
        values = {metric.name: metric.figures("current") for metric in self.measured or ()}
        readings: list[dict[str, Any]] = [
            {"metric": metric.name, "value": value, "target": target, "unit": "%" * (form == "averageUtilization")}
            for metric in self.wanted
            for form, target in metric.figures("target").items()
            if target and (value := values.get(metric.name, {}).get(form)) is not None
        ]
        worst: dict[str, Any] = max(readings, key=lambda reading: reading["value"] / reading["target"], default={})
        blind = self.condition("ScalingActive", "False") or self.condition("AbleToScale", "False")
        autoscaler = Autoscaler(
            **self.base_fields("horizontalpodautoscaler"),
            **self.model_dump(include={"least", "most", "current"}),
            **worst,
            at_most_since=self.scaled if self.current >= self.most else None,
            blind=None if blind and blind.reason == "ScalingDisabled" else blind,
        )
        target = ObjectRef(self.target_kind.lower(), self.target_name, self.namespace)
        return Cluster(autoscalers=(autoscaler,), owners=((autoscaler.ref, target),))
