"""`compolab report`: tables, figures and one page for a sweep. It never imports torch."""
