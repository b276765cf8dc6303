"""One module for each log format. See `interface.LogFormat` and `registry.FORMATS`."""
