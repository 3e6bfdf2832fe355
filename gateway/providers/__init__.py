"""What each provider signs, sends and answers."""
