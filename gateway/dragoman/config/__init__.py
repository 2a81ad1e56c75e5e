"""The configuration: its settings, and how flags, variables and a file become them."""
