"""Small changes to a user's function, made on its syntax tree. Nothing here runs it."""

import ast
from collections.abc import Callable

from lrviz.analysis.checks.layout import Edits, Member
from lrviz.model.functions import parse_function

Rewrite = Callable[[str], str]


def source_of(member: Member) -> str:
    """Its function, in one spelling."""
    return ast.unparse(
        parse_function(getattr(member.args, member.constructor.function_key)["function"])
    )


def rewritten(member: Member, group_index: int, rewrite: Rewrite) -> Edits:
    """The edits that rewrite its function, or the one that it has for a group."""
    key = member.constructor.function_key
    is_per_group = isinstance(member.written(key), list)
    path = (*member.at(key), *[group_index] * is_per_group)
    return {path: {"function": rewrite(source_of(member))}}


def _expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def with_step(template: str) -> Rewrite:
    """The function, called with another step: the template is such as "max({step}, 1)"."""

    def rewrite(source: str) -> str:
        node = parse_function(source)
        name = node.args.args[0].arg
        new = template.format(step=name)

        class Substituting(ast.NodeTransformer):
            def visit_Name(self, found: ast.Name) -> ast.expr:
                return _expression(new) if found.id == name else found

        if isinstance(node, ast.Lambda):
            node.body = Substituting().visit(node.body)
        else:
            node.body.insert(0, ast.parse(f"{name} = {new}").body[0])
        return ast.unparse(node)

    return rewrite


def with_result(template: str) -> Rewrite:
    """The function, returning something else: the template is such as "{result} / 0.1"."""

    def rewrite(source: str) -> str:
        node = parse_function(source)
        step = node.args.args[0].arg

        def changed(result: ast.expr) -> ast.expr:
            return _expression(template.format(result=f"({ast.unparse(result)})", step=step))

        if isinstance(node, ast.Lambda):
            node.body = changed(node.body)
        for each in ast.walk(node):
            if isinstance(each, ast.Return) and each.value:
                each.value = changed(each.value)
        return ast.unparse(node)

    return rewrite


def numbers_in(source: str) -> list[float]:
    """Every number that a function spells out."""
    nodes = ast.walk(parse_function(source))
    values = (each.value for each in nodes if isinstance(each, ast.Constant))
    return [value for value in values if isinstance(value, int | float)]


def with_number(old: float, new: int) -> Rewrite:
    """The function, with one number replaced wherever it stands."""

    def rewrite(source: str) -> str:
        node = parse_function(source)
        for each in ast.walk(node):
            if isinstance(each, ast.Constant) and each.value == old:
                each.value = new
        return ast.unparse(node)

    return rewrite


def reads_previous_rate(member: Member) -> bool:
    """Whether it is a Keras callback's function that takes the current rate too."""
    takes_two = len(parse_function(source_of(member)).args.args) > 1
    return member.constructor.is_callback and takes_two
