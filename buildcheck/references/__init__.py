"""The official wheels: their stored configurations, matching, and the verified cache."""
