"""What `packing.passes` still reads, until `pack` is on the shared placer."""
