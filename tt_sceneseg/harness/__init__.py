"""What happens in the run's own process: the agenda, the supervised worker, recovery, and outcomes into rows."""
