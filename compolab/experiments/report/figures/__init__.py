"""The report's figures. Each function draws one, or returns None if the runs lack its data."""
