"""`compolab explain`: a dictionary of a language. docs/explain.md describes the method."""
