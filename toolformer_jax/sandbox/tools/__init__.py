"""The built-in tools. Every public function of these modules is one, and an agent reads its docstring."""
