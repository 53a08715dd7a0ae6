"""`lrviz check`: the findings of each schedule, as lines or as JSON."""

import json
from argparse import Namespace

from lrviz.analysis import checks
from lrviz.analysis.edits import schedule_data
from lrviz.cli.options import load
from lrviz.cli.output import print_read_reports, printable, progress_bar
from lrviz.model.errors import quote
from lrviz.model.fields import Data
from lrviz.model.quantities import plural


def check(options: Namespace) -> bool:
    """Prints the findings. True if none is a warning."""
    workspace = load(options.files, options)
    names = list(workspace.timelines) if options.name is None else [options.name]
    timelines = [workspace.timeline(name) for name in names]
    print_read_reports(timelines)
    with progress_bar() as progress:
        findings = [each for name in names for each in checks.check(workspace, name, progress)]
    warnings = sum(each.level == "warning" for each in findings)
    if options.json:
        print(json.dumps([_as_data(each) for each in findings], indent=2))
        return not warnings
    for each in findings:
        print(printable(f"{quote(each.name)}: {each.level} {each.code}: {each.message}"))
        if each.fix:
            print(printable(f"  fix: {each.fix_label}"))
    checked = plural(sum(not timeline.log for timeline in timelines), "schedule")
    print(f"{plural(warnings, 'warning') if warnings else 'No warnings'} in {checked}.")
    return not warnings


def _as_data(finding: checks.Finding) -> Data:
    keys = ("name", "code", "level", "message", "step", "group")
    fix = finding.fix and {
        "label": finding.fix_label,
        "schedule": schedule_data(finding.fix, finding.name),
    }
    return {key: getattr(finding, key) for key in keys} | {"fix": fix}
