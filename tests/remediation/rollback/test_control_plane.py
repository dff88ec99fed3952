"""The real service, the real command line and a real Kubernetes control plane."""

import getpass
import json
import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from connectors.kubernetes.target import RollbackTarget
from investigator.infra.db.database import Database
from investigator.infra.db.schema import incidents
from tests.incidents.intake.bodies import firing, group
from tests.incidents.intake.linker import AlertLinker
from tests.remediation.rollback.reports import store_report, suggestion
from tests.support import shop
from tests.support.service import RunningService, run_cli
from tests.support.slack import FakeSlack
from tests.support.waiting import eventually

GOOD, BAD = "shop.invalid/app:1.4.1", "shop.invalid/app:1.4.2"
TOKEN, APPROVER_TOKEN = "open-sesame", "for-people"
AS_APPROVER = {"Authorization": f"Bearer {APPROVER_TOKEN}"}


class Site:
    """One namespace, and a service that may roll back the named Deployments in it."""

    def __init__(self, kubernetes, folder, database_url, slack, allowed, recording=None):
        self.kubernetes, self.namespace, self.database_url = kubernetes, kubernetes.new_namespace(), database_url
        rules = [  # As docs/how-to/rollback.md lists them.
            {"apiGroups": ["apps"], "resources": ["deployments", "replicasets"], "verbs": ["get", "list"]},
            {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["patch"], "resourceNames": allowed},
        ]
        self.service = RunningService(
            folder,
            *(("--recording", recording) if recording else ()),
            INVESTIGATOR_TOKEN=TOKEN,
            INVESTIGATOR_ROLLBACK__APPROVER_TOKEN=APPROVER_TOKEN,
            INVESTIGATOR_DATABASE_URL=database_url,
            INVESTIGATOR_TAKEOVER_SECONDS=2,
            INVESTIGATOR_SLACK__WEBHOOK_URL=slack.webhook_url,
            INVESTIGATOR_KUBERNETES__KUBECONFIG=kubernetes.kubeconfig_for(rules, self.namespace),
            INVESTIGATOR_KUBERNETES__NAMESPACES=json.dumps([self.namespace]),
            INVESTIGATOR_ROLLBACK__ENABLED="true",
            INVESTIGATOR_ROLLBACK__WORKLOADS=json.dumps([f"{self.namespace}/{name}" for name in allowed]),
            INVESTIGATOR_ROLLBACK__QUIET_SECONDS=0.1,
            INVESTIGATOR_ROLLBACK__CHECK_EVERY_SECONDS=0.1,
        )
        self.slack = slack

    def break_with_a_rollout(self, name, **action):
        """Returns the request that the incident's report brings."""
        for image in (GOOD, BAD):
            self.kubernetes.deploy(self.namespace, name, image)
        incident = self.investigate(name, **action)
        (request,) = self.requests_of(incident)
        return request

    def requests_of(self, incident):
        path = f"/api/incidents/{incident}/rollbacks"
        return eventually(lambda: self.service.client.get(path).json()["rollbacks"], what="a request")

    def investigate(self, name, **action):
        """The first investigation finds its report stored already, as after a crash, and goes on from there."""
        uid = self.kubernetes.deployment(self.namespace, name)["metadata"]["uid"]
        target = RollbackTarget(namespace=self.namespace, deployment=name, uid=uid, from_revision=2, to_revision=1)
        first, second = [firing(f"{name} {fault}", name) for fault in ("fails", "is slow")]
        with closing(Database(self.database_url)) as database:
            incident = AlertLinker(database).open(first)
            with database.writing() as connection:
                store_report(connection, incident, suggestion(target, service=name, **action))
                connection.execute(sa.update(incidents).where(incidents.c.id == incident).values(looks_started=0))
        assert self.service.post(group(second)) == [incident]
        return incident

    def decide(self, request, choice="approve", by="ada", headers=AS_APPROVER):
        return self.service.client.post(f"/api/rollbacks/{request['id']}/{choice}", json={"by": by}, headers=headers)

    def wait_for(self, request, **wanted):
        def poll():
            found = self.service.client.get(f"/api/rollbacks/{request['id']}").json()
            return wanted.items() <= found.items() and found

        return eventually(poll, what=f"{wanted} (see {self.service.log})")

    def wait_until_told(self, words):
        return eventually(
            lambda: [message["text"] for message in self.slack.messages if words in message["text"]], what=words
        )

    def cli(self, *arguments, token=APPROVER_TOKEN):
        return run_cli("rollback", *arguments, "--url", self.service.url, INVESTIGATOR_ROLLBACK__APPROVER_TOKEN=token)

    def running(self, name):
        """The image, and how often the spec has been written."""
        found = self.kubernetes.deployment(self.namespace, name)
        return found["spec"]["template"]["spec"]["containers"][0]["image"], found["metadata"]["generation"]

    def restart(self, **settings):
        self.service.stop(kill=True)
        self.service.settings |= settings
        self.service.start()


def test_a_bad_rollout_is_found_and_rolled_back_once_across_kills(kubernetes, database_url, tmp_path, monkeypatch):
    telemetry = shop.Shop([shop.during("billing", 0.6, error="KeyError")], signals=("traces",))
    recording = telemetry.write(tmp_path / "recording")
    with (
        FakeSlack() as slack,
        (site := Site(kubernetes, tmp_path, database_url, slack, ["billing", "orders"], recording)).service,
    ):
        for image in (GOOD, BAD):  # orders is a victim, and was rolled out at the same time.
            for name in ("billing", "orders"):
                kubernetes.deploy(site.namespace, name, image)
        # No kubelet runs the pods, so their telemetry is made up, with the fault beginning now.
        monkeypatch.setattr(shop, "START", datetime.now(UTC).replace(microsecond=0) - timedelta(seconds=shop.ONSET))
        telemetry.write(recording)
        body = shop.alert_body(second=shop.ONSET + 30)
        (incident,) = site.service.post(body)
        report = site.service.wait_for_report(incident)
        (suggested,) = [action for action in report["actions"] if action["type"] == "rollback"]
        undo = f"kubectl rollout undo deployment/billing --namespace={site.namespace} --to-revision=1"
        assert (suggested["to_version"], suggested["command"]) == ("1.4.1", undo)
        (request,) = site.requests_of(incident)
        command = f"investigator rollback approve {request['id']} --url {site.service.url}"
        assert command in site.wait_until_told("waiting for approval")[0]
        site.restart()
        image, writes = site.running("billing")
        assert image == BAD

        with ThreadPoolExecutor(6) as pool:
            replies = list(pool.map(lambda number: site.decide(request, by=f"person {number}"), range(6)))
        assert sorted(reply.status_code for reply in replies) == [200] * 5 + [202]
        eventually(lambda: site.running("billing")[0] == GOOD, what="the rollback")
        site.restart()
        site.wait_for(request, state="rolled_back", recovery="checking")

        ended = {"status": "resolved", "endsAt": (datetime.now(UTC) + timedelta(seconds=31)).isoformat()}
        site.service.post(body | {"status": "resolved", "alerts": [body["alerts"][0] | ended]})
        audit = site.wait_for(request, recovery="recovered")["audit"]
        assert site.decide(request).json()["outcome"] == "repeated"
        assert [event["outcome"] for event in audit if event["what"] == "roll_back"] == ["acting", "rolled_back"]
        assert (kubernetes.revision(site.namespace, "billing"), site.running("billing")) == (
            3,
            (GOOD, writes + 1),
        )
        assert site.running("orders")[0] == BAD
    assert "Traceback" not in site.service.log.read_text()


def test_only_an_alert_from_the_rollouts_own_place_has_it_rolled_back(kubernetes, tmp_path, monkeypatch):
    telemetry = shop.Shop([shop.during("billing", 0.6, error="KeyError")], signals=("traces",))
    recording, database_url = telemetry.write(tmp_path / "recording"), f"sqlite:///{tmp_path}/investigator.db"
    with (
        FakeSlack() as slack,
        (site := Site(kubernetes, tmp_path, database_url, slack, ["billing"], recording)).service,
    ):
        for image in (GOOD, BAD):
            kubernetes.deploy(site.namespace, "billing", image)
        monkeypatch.setattr(shop, "START", datetime.now(UTC).replace(microsecond=0) - timedelta(seconds=shop.ONSET))
        telemetry.write(recording)

        def alerted(name, resolve=True, **labels):
            body = shop.alert_body(second=shop.ONSET + 30, name=name)
            body["alerts"][0]["labels"] |= labels
            (incident,) = site.service.post(body)
            report = site.service.wait_for_report(incident)
            assert report["causes"][0]["service"] == "billing"
            if resolve:  # The spans name no place, so an open incident would take in the next alert.
                ended = {"status": "resolved", "endsAt": body["alerts"][0]["startsAt"]}
                site.service.post(body | {"alerts": [body["alerts"][0] | ended]})
            return incident, report

        _, unnamed = alerted("Unnamed", cluster="test")
        assert "kubernetes.cluster is not set" in unnamed["summary"]["next_step"]
        assert "REVISION" in kubernetes.kubectl(*shlex.split(unnamed["actions"][0]["command"])[1:])
        site.restart(INVESTIGATOR_KUBERNETES__CLUSTER="prod")
        for name, labels in (("Staging", {"cluster_name": "staging"}), ("Preview", {"namespace": "preview"})):
            _, report = alerted(name, **labels)
            assert {change["role"] for change in report["changes"]} == {"unrelated"}
            assert "no measured call leads there" in report["changes"][0]["reason"]

        incident, report = alerted("Ours", resolve=False, cluster="prod", namespace=site.namespace)
        (request,) = site.requests_of(incident)
        assert [found["id"] for found in site.service.client.get("/api/rollbacks").json()["rollbacks"]] == [
            request["id"]
        ]
        assert "in cluster prod" in site.wait_until_told("waiting for approval")[0]
        with pytest.raises(RuntimeError, match=r"context.* prod|prod.* does not exist"):  # Here it is called `test`.
            kubernetes.kubectl(*shlex.split(report["actions"][0]["command"])[1:])
        assert site.running("billing")[0] == BAD
        assert site.decide(request).status_code == 202
        eventually(lambda: site.running("billing")[0] == GOOD, what="the rollback")
    assert "Traceback" not in site.service.log.read_text()


@pytest.fixture(scope="module")
def site(kubernetes, tmp_path_factory):
    folder, allowed = tmp_path_factory.mktemp("site"), ["moved", "rejected", "doubted", "guarded", "approver", "late"]
    with FakeSlack() as slack:
        site = Site(kubernetes, folder, f"sqlite:///{folder}/investigator.db", slack, allowed)
        with site.service:
            yield site
    assert "Traceback" not in site.service.log.read_text()


def test_a_workload_that_moved_on_is_left_alone(site):
    request = site.break_with_a_rollout("moved")
    site.kubernetes.deploy(site.namespace, "moved", "shop.invalid/app:1.4.3")
    before = site.running("moved")
    assert site.cli("approve", request["id"], "--by", "ada").stdout.startswith("Approved.")
    assert "now at revision 3" in site.wait_for(request, state="void")["reason"]
    assert (site.decide(request).status_code, site.running("moved")) == (409, before)
    assert site.wait_until_told("void: Deployment")


def test_a_rejection_from_the_command_line_is_final_and_on_record(site):
    request = site.break_with_a_rollout("rejected")
    assert site.cli("reject", request["id"], "--note", "fixing forward").returncode == 0
    late = site.cli("approve", request["id"], "--by", "ada")
    assert (late.returncode, site.running("rejected")[0]) == (1, BAD)
    shown = site.cli("show", request["id"]).stdout
    assert f"{getpass.getuser()}  reject  rejected  fixing forward" in shown
    assert "ada  approve  refused" in shown


def test_what_is_not_offered_says_why_and_cannot_be_approved(site):
    requests = [
        site.break_with_a_rollout("unlisted"),
        site.break_with_a_rollout("doubted", confidence=0.8),
    ]
    assert [site.decide(request).status_code for request in requests] == [409, 409]
    listed = site.cli("list").stdout
    assert f"not offered: {site.namespace}/unlisted is not in rollback.workloads" in listed
    assert "not offered: its confidence of 0.8 is below 0.85" in listed


def test_a_decision_needs_the_token_json_and_a_name(site):
    request = site.break_with_a_rollout("guarded")
    post, path = site.service.client.post, f"/api/rollbacks/{request['id']}/approve"
    as_json = AS_APPROVER | {"Content-Type": "application/json"}
    assert post(path, json={"by": "ada"}, headers={"Authorization": "Bearer no"}).status_code == 401
    assert post(path, content='{"by": "ada"}', headers=AS_APPROVER | {"Content-Type": "text/plain"}).status_code == 415
    assert post(path, content='{"by": "ada"}', headers=AS_APPROVER).status_code == 415
    for body in ("{}", '{"by": " \\u0000"}', '{"by": "\\ud800"}', '{"by": []}'):
        assert post(path, content=body, headers=as_json).json()["field"] == "by"
    assert site.decide({"id": "rb-none"}).status_code == 404
    refused = site.cli("approve", request["id"], token="no")
    assert (refused.returncode, "refused the token" in refused.stderr) == (2, True)
    assert len(site.wait_for(request, state="waiting")["audit"]) == 1


def test_the_token_that_sends_alerts_never_decides(site):
    request = site.break_with_a_rollout("approver")
    assert site.decide(request, headers={}).status_code == 403
    site.restart(INVESTIGATOR_ROLLBACK__APPROVER_TOKEN="")
    try:
        assert "No one can decide a rollback" in site.service.log.read_text()
        refused = run_cli("rollback", "approve", request["id"], "--url", site.service.url, INVESTIGATOR_TOKEN=TOKEN)
        assert (refused.returncode, "set INVESTIGATOR_ROLLBACK__APPROVER_TOKEN" in refused.stderr) == (2, True)
        page = site.service.client.get(f"/incidents/{request['incident_id']}").text
        assert "No one can decide here" in page and "Roll back now" not in page
        form = {"do": "rollback", "rollback": request["id"], "choice": "approve", "by": "ada", "approver_token": TOKEN}
        form["form_key"] = re.search(r'name="form_key" value="([^"]+)"', page)[1]
        assert site.service.client.post(f"/incidents/{request['incident_id']}", data=form).status_code == 403
        assert site.wait_for(request, state="waiting") and site.running("approver")[0] == BAD
    finally:
        site.restart(INVESTIGATOR_ROLLBACK__APPROVER_TOKEN=APPROVER_TOKEN)
    assert site.decide(request, "reject").status_code == 202


def test_a_request_is_offered_once_rollback_is_on_and_then_expires(site):
    site.restart(INVESTIGATOR_ROLLBACK__ENABLED="false")
    request = site.break_with_a_rollout("late")
    assert "is off" in site.decide(request).json()["detail"]
    site.restart(INVESTIGATOR_ROLLBACK__ENABLED="true", INVESTIGATOR_ROLLBACK__EXPIRE_SECONDS=1)
    audit = site.wait_for(request, state="expired")["audit"]
    assert [event["outcome"] for event in audit] == ["not_offered", "refused", "waiting", "expired"]
    assert (site.decide(request).status_code, site.running("late")[0]) == (409, BAD)


@pytest.mark.parametrize(("settings", "cause"), [({}, "needs a token"), ({"INVESTIGATOR_TOKEN": TOKEN}, "a cluster")])
def test_the_service_does_not_start_with_rollback_half_set_up(settings, cause):
    done = run_cli("serve", "--port", 0, INVESTIGATOR_ROLLBACK__ENABLED="true", **settings)
    assert (done.returncode, cause in done.stderr) == (2, True)
