"""Harmless facts that are worth knowing."""

from lrviz.analysis.checks.finding import Finding
from lrviz.analysis.checks.subject import Subject

_REMARKS = {
    "warmup-ratio": "transformers 5 no longer takes warmup_ratio. For this run, write {}.",
    "yaml-number": "PyYAML would read {} as text, not as a number. "
    "Write it with a point and a signed exponent, as in 1.0e-04.",
}


def notes_on(subject: Subject) -> list[Finding]:
    name, notes = subject.timeline.name, []
    if len(subject.curve.lr) and subject.curve.lr[0] == 0 < subject.peak:
        message = "The first update has a rate of 0, so it changes no weight. That is harmless."
        notes.append(Finding("first-step-zero", "note", message, name, step=0))
    # In a workspace file, `meta` may hold anything.
    read = subject.timeline.meta.get("read")
    remarks = read.get("remarks") if isinstance(read, dict) else None
    for code, text in _REMARKS.items():
        if isinstance(remarks, dict) and code in remarks:
            notes.append(Finding(code, "note", text.format(remarks[code]), name))
    return notes
