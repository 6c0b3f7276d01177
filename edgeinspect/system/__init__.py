"""Files, child processes and priorities: what the product needs of the operating system."""
