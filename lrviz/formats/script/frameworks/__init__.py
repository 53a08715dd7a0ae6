"""What frameworks do around the user's code, written as plain source that is sliced like theirs.

These modules are parsed and never imported. A name at the top of one stands in for the library's
name of that spelling. Besides Python's own functions they call those of `helpers.py`, and a
base called `Unseen` says that the real class has more than is written here.
"""
