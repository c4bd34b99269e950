"""What the engine remembers. Data and its bookkeeping, with no scheduling rule."""
