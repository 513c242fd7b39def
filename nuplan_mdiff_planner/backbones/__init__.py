"""The networks, each with its inputs and labels, and the checkpoints that hold them."""
