"""Training and comparing many systems, and reporting on them."""
