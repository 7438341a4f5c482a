"""Views of a result: terminal text, JSON, data frames, plots and an HTML page."""
