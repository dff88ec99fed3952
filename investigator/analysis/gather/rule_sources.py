"""Finding the rule behind an alert, and the recording rules beneath it, wherever the settings give access."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from connectors.core.errors import SourceError
from connectors.core.masking import Masker
from connectors.grafana.api import GrafanaApi, rule_uid_in
from connectors.prometheus.client import Prometheus
from connectors.prometheus.expansion import ExpandedRule
from connectors.prometheus.rules import AlertingRule, RecordingRule, rule_behind
from connectors.prometheus.selectors import selectors_of
from investigator.analysis.gather.background import briefly, promptly
from investigator.domain import wording
from investigator.domain.alert import Alert
from investigator.domain.report import Gap


@dataclass(frozen=True)
class FoundRule:
    rule: AlertingRule | None
    expanded: ExpandedRule
    gaps: tuple[Gap, ...] = ()


@dataclass(frozen=True)
class RuleSources:
    masker: Masker
    prometheus: Prometheus | None = None
    vmalert: Prometheus | None = None
    grafana: GrafanaApi | None = None

    def find(self, alert: Alert) -> FoundRule:
        rule, gaps = None, []
        try:
            rule = self._from_its_sender(alert)
        except SourceError as error:
            sender = "Grafana" if rule_uid_in(alert.generator_url) else "vmalert"
            reason = self.masker.text(f"its rule could not be read: {sender} {error}")
            gaps.append(Gap(source="alert", reason=wording.one_line(reason, 300)))
        servers = [server for server in (None if gaps else self.vmalert, self.prometheus) if server]
        if rule is None:
            # A proxy may serve nothing but the query API.
            known = self.prometheus and briefly(partial(self.prometheus.rules_named, alert.name, alert.labels))
            with suppress(SourceError):
                rule = rule_behind(alert.expression, known or []) if alert.expression else _only_one(known or [], alert)

        def recorded(names: Collection[str]) -> list[RecordingRule]:
            answers = (briefly(partial(server.recording_rules, names)) for server in servers)
            found = next(filter(None, answers), [])
            return [replace(one, expression=self.masker.text(one.expression)) for one in found]

        return FoundRule(rule, ExpandedRule.fetch(rule.expression if rule else "", alert.labels, recorded), tuple(gaps))

    def _from_its_sender(self, alert: Alert) -> AlertingRule | None:
        """Raises SourceError."""
        if uid := rule_uid_in(alert.generator_url):
            rule = self._from_grafana(alert, uid)
        elif self.vmalert:
            known = promptly(partial(self.vmalert.rules_named, alert.name, alert.labels))
            linked = (one for one in known if one.expression.split() == (alert.expression or "").split())
            rule = next(linked, None) if alert.expression else _only_one(known, alert)
        else:
            return None
        if rule is None:
            return None
        masked = self.masker.text(rule.expression)
        # One that fired for want of data was not raised by its condition.
        can_be_run = rule.can_be_run and masked == rule.expression and not alert.failed_evaluation
        return replace(rule, expression=masked, can_be_run=can_be_run)

    def _from_grafana(self, alert: Alert, uid: str) -> AlertingRule | None:
        if self.grafana is None or alert.is_monitoring_fault:
            return None
        found = promptly(partial(self.grafana.rule, uid))
        if alert.name not in (found.title, self.masker.value(found.title, "alertname")):
            raise SourceError("has a rule of another name under its uid")
        in_grafana = self.prometheus.settings.grafana if self.prometheus else None
        return found.as_alerting_rule(in_grafana[1] if in_grafana else None)


def _only_one(namesakes: Sequence[AlertingRule], alert: Alert) -> AlertingRule | None:
    """Teams copy a rule for each service, and another's would name the wrong one. Raises SourceError."""

    def may_have_raised(rule: AlertingRule) -> bool:
        passed_on = {name: value for name, value in alert.labels.items() if name not in rule.own_labels}
        return any(selector.allows(passed_on) for selector in selectors_of(rule.expression))

    possible = namesakes[1:] and list(filter(may_have_raised, namesakes))
    rules = possible or namesakes
    if len({frozenset(selectors_of(rule.expression)) for rule in rules}) > 1:
        raise SourceError(f"has {len(rules)} rules of this name, and no label tells them apart")
    if len({rule.expression for rule in rules}) > 1:  # They read the same, but another threshold would disprove it.
        return replace(rules[0], can_be_run=False)
    return next(iter(rules), None)
