"""Scripts written for sbatch."""
