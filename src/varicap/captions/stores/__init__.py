"""People's caption files, which every command and the page change through here."""
