"""Answers to "why is it wrong?", "why is it slow?" and "what should I set?"."""
