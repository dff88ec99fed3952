"""The optional objects, on the real control plane."""

import json
import tarfile

import yaml

from tests.chart.release import CHART, NAME, ROOT, only, rendered

CHART_NAME = "incident-investigator"
OPERATOR = "monitoring.coreos.com"
NETWORKING = "/apis/networking.k8s.io/v1"
MONITORING = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "monitoring"}}}
SHIPPED = ("health.json", "outcomes.json", "rules.yaml")
OPTIONS = {
    "image": {"repository": "team/investigator", "digest": f"sha256:{'a' * 64}"},
    "imagePullSecrets": [{"name": "pull"}],
    "service": {"port": 80},
    "ingress": {"enabled": True, "host": "incidents.example.com", "className": "public", "tls": {"secretName": "tls"}},
    "networkPolicy": {"enabled": True, "from": [MONITORING], "egress": [{"to": [MONITORING]}]},
    "podDisruptionBudget": {"enabled": True},
    "serviceMonitor": {"enabled": True, "interval": "15s", "labels": {"release": "stack"}},
    "alertmanagerConfig": {"enabled": True, "catchAllRouteExists": True},
    "commonLabels": {"team": "sre"},
    "podLabels": {"app.kubernetes.io/name": "would-orphan-the-pods"},
    "nodeSelector": {"pool": "tools"},
    "tolerations": [{"key": "tools", "operator": "Exists"}],
    "extraVolumes": [{"name": "playbooks", "configMap": {"name": "playbooks"}}],
    "extraVolumeMounts": [{"name": "playbooks", "mountPath": "/playbooks"}],
}


def test_the_optional_objects_point_at_the_service(release):
    custom_kind = release.kubernetes.custom_kind
    with custom_kind(OPERATOR, "v1", "ServiceMonitor"), custom_kind(OPERATOR, "v1alpha1", "AlertmanagerConfig"):
        release.install(OPTIONS)
        monitor = release.get("servicemonitors", api=f"/apis/{OPERATOR}/v1")
        routing = release.get("alertmanagerconfigs", api=f"/apis/{OPERATOR}/v1alpha1")
    [pod], service = release.pods(), release.get("services")
    [port], [container] = service["spec"]["ports"], pod["spec"]["containers"]
    assert port["targetPort"] == container["ports"][0]["name"]
    assert container["image"] == f"team/investigator@sha256:{'a' * 64}"
    assert (pod["spec"]["nodeSelector"], pod["metadata"]["labels"]["team"]) == ({"pool": "tools"}, "sre")

    ingress = release.get("ingresses", api=NETWORKING)["spec"]
    assert ingress["tls"] == [{"hosts": ["incidents.example.com"], "secretName": "tls"}]
    assert ingress["rules"][0]["http"]["paths"][0]["backend"]["service"] == {
        "name": NAME,
        "port": {"name": port["name"]},
    }
    settings = yaml.safe_load(release.secret(f"{NAME}-settings")["investigator.yaml"])
    assert settings["external_url"] == "https://incidents.example.com"

    policy = release.get("networkpolicies", api=NETWORKING)["spec"]
    budget = release.get("poddisruptionbudgets", api="/apis/policy/v1")["spec"]
    assert policy["podSelector"] == budget["selector"] == {"matchLabels": service["spec"]["selector"]}
    assert policy["ingress"] == [{"from": [MONITORING], "ports": [{"port": port["targetPort"], "protocol": "TCP"}]}]
    dns, given = policy["egress"]
    assert ({port["port"] for port in dns["ports"]}, given) == ({53}, {"to": [MONITORING]})

    assert monitor["metadata"]["labels"]["release"] == "stack"
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["spec"]["endpoints"] == [{"port": port["name"], "path": "/metrics", "interval": "15s"}]

    [receiver] = routing["spec"]["receivers"]
    [webhook] = receiver["webhookConfigs"]
    assert routing["spec"]["route"]["receiver"] == receiver["name"]
    assert webhook["url"] == f"http://{NAME}.{release.namespace}.svc:80/webhooks/alertmanager"
    credentials = webhook["httpConfig"]["authorization"]["credentials"]
    assert release.secret(credentials["name"])[credentials["key"]] == release.secret()["send-token"]


def test_the_rules_and_the_dashboards_arrive_unchanged(release):
    with release.kubernetes.custom_kind(OPERATOR, "v1", "PrometheusRule"):
        release.install({"prometheusRule": {"enabled": True}, "dashboards": {"enabled": True}})
        rules = release.get("prometheusrules", api=f"/apis/{OPERATOR}/v1")
    assert rules["spec"] == yaml.safe_load((ROOT / "dashboards/rules.yaml").read_text())
    maps = release.kubernetes.items(f"{release.path('configmaps')}?labelSelector=grafana_dashboard=1")
    assert [json.loads(text) for config_map in maps for text in config_map["data"].values()] == [
        json.loads((ROOT / "dashboards" / name).read_text()) for name in SHIPPED[:2]
    ]


def test_the_package_holds_the_dashboards_themselves(helm, tmp_path):
    helm.run("package", CHART, f"--destination={tmp_path}")
    [package] = tmp_path.glob("*.tgz")
    with tarfile.open(package) as archive:
        held = {member.name: archive.extractfile(member).read() for member in archive if "/dashboards/" in member.name}
    assert held == {f"{CHART_NAME}/dashboards/{name}": (ROOT / "dashboards" / name).read_bytes() for name in SHIPPED}


def test_the_job_matches_the_rules_under_any_name(helm):
    objects = rendered(helm, {"fullnameOverride": "rca", "serviceMonitor": {"enabled": True}})
    [relabeling] = only(objects, "ServiceMonitor")["spec"]["endpoints"][0]["relabelings"]
    assert (relabeling["targetLabel"], relabeling["replacement"]) == ("job", "rca-investigator")
