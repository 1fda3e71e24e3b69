"""What the plugins stand on, and the tools around them. Importing this loads no torch."""

__version__ = "0.1.0"
