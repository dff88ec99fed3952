"""What must hold of everything that a report rules out."""


def assert_only_evidence_eliminates(report):
    """For a report with no hint from a person."""
    inspected = {piece.id for piece in report.evidence if piece.source in ("postgres", "redis")}
    for node in report.hypotheses:
        if node.status == "eliminated":
            is_off_the_path = node.parent is None and node.reason.startswith("no call leads") and not node.evidence_for
            assert node.evidence_against or is_off_the_path, node
            assert inspected.isdisjoint(node.evidence_for), node
