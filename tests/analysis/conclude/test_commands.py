"""Commands are bound to their namespace and their cluster."""

import pytest

from investigator.analysis.conclude.kubectl import Destination
from investigator.analysis.gather.playbooks import shipped_playbooks
from investigator.domain.report import Action

PROD = Destination(("shop",), ("prod",), {})
BOTH = "--namespace=shop --context=prod"


@pytest.mark.parametrize(
    ("command", "bound"),
    [
        ("kubectl get pods", f"kubectl get pods {BOTH}"),
        ("kubectl exec cart -- grep -n x y", f"kubectl exec cart {BOTH} -- grep -n x y"),
        ("kubectl -n web get pods", "kubectl --context=prod -n web get pods"),
        ("kubectl get pods -A --context other", "kubectl get pods -A --context other"),
        ("kubectl argo rollouts undo cart", f"kubectl argo rollouts undo cart {BOTH}"),
        ("kubectl logs cart 2>&1 | tail -n 5", f"kubectl logs cart {BOTH} 2>&1 | tail -n 5"),
        ("kubectl patch x -p '{\"a\": 1}'", f"kubectl patch x {BOTH} -p '{{\"a\": 1}}'"),
        ("kubectl get a; kubectl get b -n web", f"kubectl get a {BOTH}; kubectl get b --context=prod -n web"),
        ("kubectl logs $(kubectl get pod -n web)", f"kubectl logs {BOTH} $(kubectl get pod --context=prod -n web)"),
        ("kubectl cordon node-1", "kubectl cordon node-1 --context=prod"),
        ("kubectl describe node/node-1", "kubectl describe node/node-1 --context=prod"),
        ("ssh node-1 journalctl", "ssh node-1 journalctl"),
    ],
)
def test_each_kubectl_gets_the_flags_that_it_lacks(command, bound):
    assert PROD.command(command) == bound


def test_every_shipped_kubectl_command_gets_its_context():
    def commands(hypotheses):
        for hypothesis in hypotheses:
            yield hypothesis.command or ""
            yield from commands(hypothesis.children)

    shipped = [text for playbook in shipped_playbooks() for text in commands(playbook.hypotheses) if "kubectl" in text]
    assert shipped
    assert [text for text in shipped if " --context=prod" not in PROD.command(text).partition(" -- ")[0]] == []


def test_with_several_places_the_command_fails_until_a_person_chooses():
    action = Action(type="check", description="Look.", command="kubectl get pods")
    bound = Destination(("a", "b"), ("eu", "us"), {}).action(action)
    assert bound.command == "kubectl get pods --namespace=NAMESPACE --context=CONTEXT"
    assert "for namespace a or b in cluster eu or us" in bound.description


def test_long_advice_leaves_room_for_the_whole_command():
    action = PROD.action(Action(type="check", description="word " * 80, command=f"kubectl describe pod/{'x' * 240}"))
    assert (len(action.in_full) <= 700, action.in_full.endswith(BOTH)) == (True, True)
