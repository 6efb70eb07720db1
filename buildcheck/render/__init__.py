"""Shows results. No decisions are made here."""
