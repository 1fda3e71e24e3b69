"""`compolab measure`: scoring a language from a file."""
