"""Every format, a line each. A file is read by the first that claims it."""

from lrviz.formats import script, workspace_file
from lrviz.formats.configs import (
    aws,
    deepspeed,
    graphcore,
    hydra,
    keras,
    modelscope,
    pyannote,
    sagemakercv,
    trainer,
)
from lrviz.formats.context import Reading
from lrviz.formats.document import Document
from lrviz.formats.logs import formats as logs
from lrviz.formats.spec import Contents, Format
from lrviz.formats.syntax import python, structured
from lrviz.formats.syntax.text import too_large
from lrviz.model.errors import InputError, listed

# In each list, the formats whose keys many stacks share come last.
CONFIGS = (
    keras.PRINTED,
    graphcore.FORMAT,
    pyannote.FORMAT,
    modelscope.FORMAT,
    sagemakercv.FORMAT,
    deepspeed.FORMAT,
    keras.FORMAT,
    hydra.FORMAT,
    trainer.FORMAT,
    trainer.CARD,
    keras.CARD,
)
COMMANDS = (
    aws.FORMAT,
    trainer.COMMAND,
)
FORMATS = (
    logs.EVENTS,
    logs.RECORDS,
    workspace_file.FORMAT,
    script.FORMAT,
    *CONFIGS,
    *COMMANDS,
    workspace_file.WITHOUT_SCHEDULES,
    logs.TABLE,
)
# The most widely used first, as the export menu lists them.
WRITERS = tuple(each.writer for each in reversed((*COMMANDS, *CONFIGS)) if each.writer)


def read(document: Document, reading: Reading) -> tuple[Format, Contents]:
    """A file's format, and what that reads in it. Raises InputError if no format takes it."""
    # A notebook that launches its training with ! is read as that command.
    for view, formats in ((document.shell_escapes(), COMMANDS), (document, FORMATS)):
        for each in formats:
            if each.claims(view, reading) and (contents := each.read(view, reading)):
                return each, contents
    raise _refusal(document, reading)


def _refusal(document: Document, reading: Reading) -> InputError:
    if not document.text.strip():
        return InputError("The file is empty.")
    if not document.is_small:
        return document.syntax_error or too_large("It is no log, and as a config or script it")
    if python.seems_python(document.text):
        python.parse([document.text], reading.report)  # raises its syntax error
    elif document.syntax_error and structured.seems_structured(document.text):
        return document.syntax_error
    kinds = listed(dict.fromkeys(each.kind for each in (*CONFIGS, *COMMANDS)[::-1]))
    return InputError(
        "No schedule was found. This is not an lrviz workspace, which has version, run and "
        f"schedules; nor Python that builds a scheduler; nor {kinds}; "
        "nor a log with a column of learning rates."
    )
