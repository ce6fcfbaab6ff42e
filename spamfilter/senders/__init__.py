"""What is known of a sender, and the rules that may overrule the model."""
