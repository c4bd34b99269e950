"""Speed and packing, each measured beside its baseline in one run."""
