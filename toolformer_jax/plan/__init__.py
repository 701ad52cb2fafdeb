"""What a recipe needs of a slice or a GPU, worked out without one."""
