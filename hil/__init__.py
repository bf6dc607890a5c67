"""Hardware in the loop: the agent on the board, its client, and the protocol between them."""
