"""The shop's code with a history. Release 1.4.2 has a commit that fails for guests, and passes its own tests."""

import shlex
from pathlib import Path

from tests.lab.shop.orders import NEXT_PAYMENT_VERSION, PAYMENT_VERSION
from tests.support.repos import PYTHON, UNITTEST, Repo

GUARD = "    if membership is None:\n        return 0\n"
_LOOKUP = "    membership = find_membership(charge.member_id)\n"
_A_CHARGE = "SimpleNamespace(member_id={}, amount_cents=300)"
_TESTS = f"""\
import unittest
from types import SimpleNamespace

from shop.payment import loyalty_points


class Points(unittest.TestCase):
    def test_a_member_earns_points(self):
        self.assertEqual(loyalty_points({_A_CHARGE.format(1)}), 6)
"""
_AS_A_GUEST = f"from types import *; from shop.payment import *; loyalty_points({_A_CHARGE.format(None)})"
COMMANDS = {"test": UNITTEST, "reproduce": f"{PYTHON} -c {shlex.quote(_AS_A_GUEST)}"}


def shop_repository(root):
    """The repository, and the commit at fault."""
    lab, repo = Path(__file__).parent, Repo(root)
    files = {str(file.relative_to(lab)): file.read_text() for file in (lab / "shop").rglob("*.py")}
    files["shop/payment.py"] = files["shop/payment.py"].replace(_LOOKUP, _LOOKUP + GUARD)
    repo.commit("Open the shop", files | {"tests/__init__.py": "", "tests/test_points.py": _TESTS})
    repo.git("tag", f"v{PAYMENT_VERSION}")
    repo.other_work(2)
    culprit = repo.commit(
        "Simplify loyalty points", {"shop/payment.py": [(GUARD, ""), ("already paid", "paid before")]}
    )
    repo.commit("Reword a warning", {"shop/payment.py": [("was declined", "is declined")]})
    repo.git("tag", f"v{NEXT_PAYMENT_VERSION}")
    repo.commit(
        "Say what the module is for", {"shop/payment.py": [("import logging\n", "# Payments.\nimport logging\n")]}
    )
    return repo, culprit
