"""The two scores of a dialogue: strict success, and the similarity of its milestones."""
