"""Rehearses resuming from a checkpoint. Workers act each way out; nothing here waits for them."""

from lrviz.analysis.resume.code import correct_code
from lrviz.analysis.resume.extension import Extension, extended
from lrviz.analysis.resume.rehearsal import Rehearsal, outcome, rehearsals

__all__ = ["Extension", "Rehearsal", "correct_code", "extended", "outcome", "rehearsals"]
