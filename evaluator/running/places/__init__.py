"""Where jobs run: this machine, a Slurm cluster, or rented machines."""
