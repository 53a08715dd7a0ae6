"""The libraries whose schedulers lrviz traces. Each has a folder, and a line in the registry.

In a folder, `__init__` declares the library and `constructors` its schedulers. `planner` turns a
design into its calls, `export` writes its code, and `checkpoint` says how it resumes. None of these
imports the library.

Only a worker imports `runner`, which builds the real objects, and `schedulers`, the classes that
the library lacks. An export carries the source of those that it uses, so each stands alone: it may
use `math`, `Any`, `Literal` and its library, and nothing else from its module.
"""
