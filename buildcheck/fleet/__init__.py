"""Which of many nodes differ from the rest, and how."""
