"""`varicap serve`: a local page for trying and reviewing captions, and an HTTP API."""
