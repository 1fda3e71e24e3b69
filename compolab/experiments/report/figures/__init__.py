"""The report's figures. catalog.py lists them.

Each is a function of a `View` and of the finished runs of up to six series. It returns a `Plot`,
or None if the runs lack what it shows.
"""
