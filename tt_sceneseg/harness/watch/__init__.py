"""The run's side of `check --watch`: the files that it watches, the device that it keeps, and its rounds."""
