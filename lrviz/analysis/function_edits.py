"""Small changes to a user's function, made on its syntax tree. Nothing here runs it."""

import ast

from lrviz.model.functions import parse_function


def _expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def with_step(source: str, template: str) -> str:
    """The function, called with another step: the template is such as "max({step}, 1)"."""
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


def with_result(source: str, template: str) -> str:
    """The function, returning something else: the template is such as "{result} / 0.1"."""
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


def with_number(source: str, old: float, new: int) -> str:
    """The function, with one number replaced wherever it stands."""
    node = parse_function(source)
    for each in ast.walk(node):
        if isinstance(each, ast.Constant) and each.value == old:
            each.value = new
    return ast.unparse(node)


def numbers_in(source: str) -> list[float]:
    """Every number that a function spells out."""
    constants = (n.value for n in ast.walk(parse_function(source)) if isinstance(n, ast.Constant))
    return [value for value in constants if isinstance(value, int | float)]


def used_arguments(source: str) -> list[bool]:
    """For each of its arguments after the step, whether the function reads it."""
    node = parse_function(source)
    names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
    return [argument.arg in names for argument in node.args.args[1:]]
