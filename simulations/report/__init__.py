"""report.html: one self-contained page on a run or a comparison."""
