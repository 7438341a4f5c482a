"""From a training table to OOF and test files."""
