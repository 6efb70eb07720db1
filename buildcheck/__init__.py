"""Why is this MXNet slower than that one, and what do I change?"""

__version__ = "0.1.0"
