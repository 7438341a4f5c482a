"""From tables of predictions, on disk or in memory, to the aligned and checked arrays of a pool."""
