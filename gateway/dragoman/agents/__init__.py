"""The agents behind the gateway: finding them, naming them and choosing among their instances."""
