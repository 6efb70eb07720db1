"""Tests each suspect by changing one thing and timing again, and grades what comes of it."""
