"""The three Prefect flows. `cli/` has the command line, `server/` Prefect's server, and `common/` what all use."""
