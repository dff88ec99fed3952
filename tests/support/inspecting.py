"""Investigating a recording's telemetry, with inspections of real or made-up stores beside it."""

import dataclasses

from connectors.core.masking import Masker
from investigator.analysis.gather.provider import Probed
from investigator.analysis.gather.recorded import FilesProvider
from investigator.analysis.gather.recording import Recording
from investigator.domain.policy import Policy
from investigator.engine import graph
from investigator.engine.state import Inputs


def investigate_with(folder, capabilities, inspect):
    """`inspect` gives the result of one inspection."""

    class Inspecting(FilesProvider):
        def gather(self, problem):
            return dataclasses.replace(super().gather(problem), reach=capabilities)

        def probe(self, requests):
            return [
                Probed.of(request, [], inspect(request.inspection))
                if request.inspection
                else FilesProvider.probe(self, [request])[0]
                for request in requests
            ]

    recording = Recording.open(folder, Masker())
    return graph.investigate(Inputs("", recording.alerts, Inspecting(recording.telemetry, Policy())))
