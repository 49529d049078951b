"""What a world model returns, how an outcome is rendered, and how one is read from generated frames."""
