"""Typed rows, and the Parquet files that hold them."""
