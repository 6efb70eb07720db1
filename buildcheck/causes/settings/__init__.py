"""What variables change, with no rebuild."""
