"""The report: one HTML page on how the filter is doing."""
