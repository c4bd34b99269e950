"""What goes over the wire. The server and the client share these, so they need only pydantic."""
