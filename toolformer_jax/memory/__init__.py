"""MemPrompt: feedback that a user gives once is added to the prompt of similar questions."""
