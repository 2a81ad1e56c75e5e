"""ACP's JSON to and from the IR, without I/O."""
