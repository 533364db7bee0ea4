"""Speed, memory, quality and downstream tasks, measured on the user's own machine and footage."""
