"""The REST interface. HTTP codes live here and nowhere else."""
