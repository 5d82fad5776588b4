"""What a user asks after the score: what is wrong with the data, and why the model decides."""
