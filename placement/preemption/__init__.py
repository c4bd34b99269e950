"""Making room: reclaim for the head, and the rebalancer for fair share."""
