"""The library versions that an export holds for. Each bound comes from running exports there."""

from dataclasses import dataclass

from lrviz.libraries.spec import Library


@dataclass(frozen=True, order=True)
class Need:
    """A version before which the export would run, but train differently."""

    version: tuple[int, ...]
    reason: str

    def __str__(self) -> str:
        return ".".join(map(str, self.version))


def statement(library: Library, need: Need | None) -> str:
    """The sentence in an export on older versions of the library."""
    if need:
        return f"It needs {library.label} {need} or later: before that, {need.reason}."
    if not library.oldest:
        return "No other version was tried."
    oldest = f"{library.label} {library.oldest}"
    return f"From {oldest} on it trains the same, or raises an error for what a version lacks."


def guard(library: Library, need: Need) -> str:
    """The statement with which an export refuses an older version."""
    found = f'{library.name}.__version__.split(".")[:{len(need.version)}]'
    return (
        f"if tuple(map(int, {found})) < {need.version}:\n"
        "    raise RuntimeError(\n"
        f'        "This file needs {library.label} {need} or later. "\n'
        f'        "Before that, {need.reason}."\n'
        "    )"
    )
