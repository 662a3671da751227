"""`python -m fedsom`"""

from fedsom.cli import run

run()
