"""The path under which pickles of release 0.1.0 name `SweepResult`."""
