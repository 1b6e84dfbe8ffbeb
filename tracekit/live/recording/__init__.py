"""Record the calls of a live app for `tracekit import`."""
