"""Questions about the book as a whole, answered by the kernel's own arithmetic: why, whether, and what next."""
