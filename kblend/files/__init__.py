"""Read predictions from files, and write submissions."""

from kblend.files.loading import load
from kblend.files.replay import NewTest, load_test
from kblend.inputs.layout import Layout

__all__ = ["Layout", "NewTest", "load", "load_test"]
