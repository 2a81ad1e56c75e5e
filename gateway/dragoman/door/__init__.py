"""Who may come in, how often, and with what credentials the gateway goes on to an agent."""
