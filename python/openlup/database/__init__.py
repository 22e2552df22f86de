"""What the PL/Python functions and triggers call: text in and out, and errors. Standard library only."""
