"""Opening a run or a hub model, and captioning with it. Nothing here trains."""
