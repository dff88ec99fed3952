"""A pod, as the API gives it."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import AwareDatetime

from connectors.core.telemetry.cluster import Cluster
from connectors.core.telemetry.cluster_objects import Condition, Container, Exit, Pod
from connectors.kubernetes.objects import ApiModel, at
from connectors.kubernetes.state_wire import WireObject, amount, shortened


class _ContainerState(ApiModel, frozen=True):
    reason: str = ""
    message: str = ""
    exit_code: int | None = None
    started_at: AwareDatetime | None = None
    finished_at: AwareDatetime | None = None


class _Status(ApiModel, frozen=True):
    name: str = ""
    restart_count: int = 0
    waiting: _ContainerState | None = at("state", "waiting")
    ended: _ContainerState | None = at("state", "terminated")
    ended_before: _ContainerState | None = at("lastState", "terminated")

    @property
    def last_exit(self) -> Exit | None:
        if (state := self.ended or self.ended_before) is None:
            return None
        # A container that could not be run has started at the epoch.
        started = state.started_at if state.started_at and state.started_at.year > 1970 else None
        return Exit(
            reason=state.reason,
            code=state.exit_code,
            message=shortened(state.message),
            started=started,
            finished=state.finished_at,
            final=self.ended is not None,
        )


class _Port(ApiModel, frozen=True):
    name: str = ""
    container_port: int = 0
    protocol: str = "TCP"


class _Container(ApiModel, frozen=True):
    name: str
    image: str = ""
    limits: dict[str, Any] = at("resources", "limits", default={})
    requests: dict[str, Any] = at("resources", "requests", default={})
    ports: Sequence[_Port] = ()

    def to_domain(self, status: _Status, init: bool) -> Container:
        waiting = status.waiting
        return Container(
            name=self.name,
            image=self.image,
            init=init,
            restarts=status.restart_count,
            waiting=waiting and Condition(reason=waiting.reason, message=shortened(waiting.message)),
            last_exit=status.last_exit,
            limits=_amounts(self.limits),
            requests=_amounts(self.requests),
            ports={
                port.name or str(port.container_port): port.container_port
                for port in self.ports
                if port.protocol == "TCP"
            },
        )


class _Volume(ApiModel, frozen=True):
    claim: str = at("persistentVolumeClaim", "claimName", default="")


class WirePod(WireObject, frozen=True):
    node: str = at("spec", "nodeName", default="")
    containers: Sequence[_Container] = at("spec", "containers", default=())
    init_containers: Sequence[_Container] = at("spec", "initContainers", default=())
    volumes: Sequence[_Volume] = at("spec", "volumes", default=())
    phase: str = at("status", "phase", default="")
    reason: str = at("status", "reason", default="")
    message: str = at("status", "message", default="")
    statuses: Sequence[_Status] = at("status", "containerStatuses", default=())
    init_statuses: Sequence[_Status] = at("status", "initContainerStatuses", default=())

    def to_domain(self) -> Cluster:
        statuses = {status.name: status for status in (*self.statuses, *self.init_statuses)}
        unready = self.condition("Ready", "False", "Unknown")
        if unready is None and self.phase != "Running":
            unready = Condition(reason=self.phase, since=self.created)
        elif unready and self.phase == "Pending":
            unready = unready.model_copy(update={"reason": self.phase})
        failure = Condition(reason=self.reason, message=shortened(self.message), since=unready and unready.since)
        pod = Pod(
            **self.base_fields("pod"),
            node=self.node,
            created=self.created,
            ending=self.deleted is not None or self.phase == "Succeeded",
            unready=unready,
            unscheduled=self.condition("PodScheduled", "False"),
            failure=failure if self.phase == "Failed" and self.reason else None,
            containers=tuple(
                container.to_domain(statuses.get(container.name, _Status()), init)
                for init, containers in ((True, self.init_containers), (False, self.containers))
                for container in containers
            ),
            claims=tuple(volume.claim for volume in self.volumes if volume.claim),
            labels=self.labels,
        )
        return Cluster(pods=(pod,), owners=(*self.owned("pod"), *pod.mounts))


def _amounts(quantities: Mapping[str, Any]) -> dict[str, float]:
    return {name: value for name, quantity in quantities.items() if (value := amount(quantity)) is not None}
