"""Drawing. Each function takes tables or arrays and returns a Matplotlib figure; none imports torch."""
