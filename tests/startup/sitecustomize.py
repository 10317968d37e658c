"""For the tests' many short processes, whose time goes mostly into their start."""

import gc
import os
import sys
from types import ModuleType

gc.set_threshold(100_000)

if "PYTEST_CURRENT_TEST" in os.environ:
    # Lightning imports a metric that mia never uses, and that imports all of transformers.
    unused = ModuleType("torchmetrics.functional.text.bert")
    vars(unused).update(__getattr__=lambda name: None, __file__=__file__)
    sys.modules[unused.__name__] = unused
