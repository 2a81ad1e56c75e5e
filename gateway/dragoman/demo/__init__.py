"""`dragoman demo`: sample agents, and a tour of a gateway in front of them."""
