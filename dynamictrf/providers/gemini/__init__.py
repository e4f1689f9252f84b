"""Gemini, at its own API and on Vertex AI, through the official SDK."""
