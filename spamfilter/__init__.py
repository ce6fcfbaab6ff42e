"""A streaming naive Bayes spam filter."""
