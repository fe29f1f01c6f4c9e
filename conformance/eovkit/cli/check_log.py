"""`check-log`."""

from pathlib import Path

from eovkit.checking.logs.check import check_logs
from eovkit.cli.output import AS_EXPECTED, FINDING, print_json, progress, say
from eovkit.forensics.wording import plural


def check_log(as_json: bool, paths: list[Path]) -> int:
    with progress("checking events") as update:
        report = check_logs(paths, update)
    if as_json:
        totals = {"events": report.events, "accepted": report.accepted}
        print_json(totals | {"rejections": report.rejections, "checks": report.checks, "notes": report.notes})
    else:
        for check in report.checks:
            mark, subject = "REJECTED" if check.rejection else "ok", f"{', '.join(check.nodes)} on {check.channel}"
            say(f"  {mark:<9} {check.area:<9} {subject}: {plural(check.events, 'event')}")
        for remark in (*report.notes, *report.rejections):
            say(f"\n{remark}")
        say(f"\nThe specs allow all {plural(report.events, 'event')}." if report.accepted else "\nRejected.")
    return AS_EXPECTED if report.accepted else FINDING
