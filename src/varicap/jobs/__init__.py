"""Running a pipeline over many photos, and the files that keep the results."""
