"""Many signals: streamed, on local cores or on Dask."""
