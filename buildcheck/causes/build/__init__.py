"""Finds causes in how MXNet was compiled. The fix is usually a rebuild or another wheel."""
