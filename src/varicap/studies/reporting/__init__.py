"""Tables, figures and the report, and files of captions."""
