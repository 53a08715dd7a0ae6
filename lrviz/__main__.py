"""Runs the command line, for `python -m lrviz`."""

import sys

from lrviz.cli import main

sys.exit(main())
