"""Each code export's writer, which takes a timeline and proves nothing."""

from functools import partial

from lrviz.libraries.registry import LIBRARIES

WRITERS = {
    key: partial(export.write, library)
    for library in LIBRARIES.values()
    for key, export in library.exports.items()
}
