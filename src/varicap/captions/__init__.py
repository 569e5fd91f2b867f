"""Caption files: reading them in any layout, matching their names, and changing them safely."""
