"""Reviews and comparisons: the marks, the sheets, the estimate and the gate."""
