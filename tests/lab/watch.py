"""scripts/lab: one case, from the switch to the report, for a person to watch; or the capture of recordings."""

import argparse
import io
import sys
import tempfile
import time
from pathlib import Path

from investigator import InputError, Report
from investigator.analysis.gather.recording import prepare_folder, unpack
from investigator.cli.output import Output
from tests.lab.cases import CASES, Case, alert_port, incident_of
from tests.lab.lab import Lab
from tests.lab.record import record
from tests.lab.whole import whole_lab
from tests.servers import MissingServer
from tests.servers.network import free_port
from tests.support.service import RunningService
from tests.support.slack import FakeSlack
from tests.support.waiting import eventually


def main() -> None:
    listing = "\n".join(f"  {name:<16} {case.description}" for name, case in CASES.items())
    parser = argparse.ArgumentParser(
        "scripts/lab",
        epilog=f"faults and healthy runs:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("name", nargs="?", choices=CASES, metavar="NAME")
    parser.add_argument("--calm", type=float, default=40, metavar="SECONDS", help="healthy time first (default 40)")
    parser.add_argument("--save", type=Path, metavar="DIR", help="write the incident's recording there")
    parser.add_argument("--keep", action="store_true", help="leave everything running until Ctrl-C, or half an hour")
    parser.add_argument(
        "--record",
        nargs="*",
        choices=CASES,
        metavar="NAME",
        help="capture these again into tests/lab/recordings; with no name, all of them (about 25 minutes)",
    )
    options = parser.parse_args()
    if options.record is not None and (options.name or options.save or options.keep):
        parser.error("--record takes its names after it, and goes with neither --save nor --keep")
    if options.name is None and options.record is None:
        parser.print_help()
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    try:
        if options.record is None:
            watch(CASES[options.name], options.calm, options.save, options.keep)
        elif failed := record(options.record or list(CASES), options.calm):
            sys.exit(f"error: could not capture {', '.join(failed)}")
    except (MissingServer, InputError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        print("Stopped.")


def watch(case: Case, calm_seconds: float, save: Path | None, keep: bool) -> None:
    if save:
        prepare_folder(save)
    print("Starting OpenSearch, Jaeger, PostgreSQL, Prometheus, Alertmanager and the shop (about 25 s)")
    port = free_port()
    with (
        tempfile.TemporaryDirectory() as folder,
        whole_lab(Lab, alert_port(case, port), layout=case.layout) as lab,
        FakeSlack() as slack,
    ):
        settings = {**lab.environment, "INVESTIGATOR_SLACK__WEBHOOK_URL": slack.webhook_url}
        with RunningService(Path(folder), port=port, **settings) as service:
            print(f"  Prometheus    {lab.prometheus_url}\n  Alertmanager  {lab.alertmanager_url}")
            print(f"  Jaeger        {lab.jaeger.url}\n  Incidents     {service.url}/api/incidents")
            print(f"Letting the shop run healthy for {calm_seconds:g} s")
            lab.wait_until_calm(calm_seconds)
            print(f"Now: {case.description}")
            with incident_of(case, lab, service) as incident_id:
                alerted = time.monotonic()
                print(f"Alert: {service.incident(incident_id)['title']}")
                report = service.wait_for_report(incident_id)
                print(f"The report came {time.monotonic() - alerted:.1f} s later\n")
                Output("text").report(Report.model_validate(report))
                print(f"\nSlack got: {eventually(lambda: slack.messages, what='the Slack message')[0]['text']}")
                if save:
                    unpack(service.client.get(report["recording"]).content, save)
                    print(f"The recording is in {save}")
                if keep:
                    print("The shop stays as it is. Ctrl-C stops everything.")
                    time.sleep(lab.load_seconds)


if __name__ == "__main__":
    main()
