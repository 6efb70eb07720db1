"""Code that runs inside the examined machine, on Python 2.7 to 3.13.

It reports raw facts and times kernels, decides nothing, and never imports buildcheck.
"""
