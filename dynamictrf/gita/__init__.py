"""The GITQA dataset and GITA fine-tuning."""
