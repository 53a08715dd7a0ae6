"""Rehearses resuming from a checkpoint. Workers act each way out; nothing here waits for them."""

from lrviz.analysis.resume.continuation import Continuation, continuations
from lrviz.analysis.resume.extension import Extension, extensions
from lrviz.analysis.resume.rehearsal import Rehearsal, correct_code, outcome, rehearsals

__all__ = [
    "Continuation",
    "Extension",
    "Rehearsal",
    "continuations",
    "correct_code",
    "extensions",
    "outcome",
    "rehearsals",
]
