"""The report's figures. catalog.py lists them.

Most are a function of a `View` and of the finished runs of up to six series. Each returns a
`ReportFigure`, or None if the runs lack what it shows.
"""
