"""The GITQA dataset, and GITA: a model fine-tuned on it."""
