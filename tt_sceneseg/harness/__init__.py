"""What happens in the run's own process: the plan, the supervised worker, recovery, and outcomes into rows."""
