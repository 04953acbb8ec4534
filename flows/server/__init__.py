"""Prefect's server, the deployments and the schedule."""
