"""What was compiled in, and how. The fix is usually a rebuild or another wheel."""
