"""What a program starts from: an agent, and a client with its sessions and phone calls."""
