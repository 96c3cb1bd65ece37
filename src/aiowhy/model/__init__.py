"""The model of a recorded run, which every analysis and view reads.

Steps, tasks, sites and loops are numbered from 0 across all processes, and -1 means none; site 0 is the empty
site. Those indexes are for code: users see public ids. Times are seconds from the recording's start.
"""

from aiowhy.model.model import Model, load_model
from aiowhy.model.table import NONE

__all__ = ["NONE", "Model", "load_model"]
