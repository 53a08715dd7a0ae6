"""The few classes that the frameworks lack.

An export carries the source of those it uses, so each definition stands alone: it may use `math`,
`Any`, `Literal` and its framework, and nothing else from its module.
"""
