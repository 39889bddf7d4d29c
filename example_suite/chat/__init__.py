"""A streaming chat server behind an OpenAI-style API, and a client for any such server."""
