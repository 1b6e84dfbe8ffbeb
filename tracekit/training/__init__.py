"""Train the members of a detector, and tune and save it."""
