"""A recording as tables of named columns, for Python, SQL and Parquet."""
