"""The local service: thin calls to `Atlas`, over HTTP."""
